#include <numbers>

#include "oracle/budget/sum.hpp"
#include "oracle/formula/sources.hpp"
#include "oracle/sdpa/backward/lines.hpp"
#include "oracle/vectorised.hpp"

namespace ulpwise::backward {
namespace {

// Of one line's weights, or of their sums with each column. `p` is the probabilities, or their sum.
struct Parts {
  explicit Parts(std::size_t size)
      : value(size), variance(size), drift(size), worst(size), magnitude(size), p(size) {}
  Weights<double> weights() { return {value.data(), variance.data(), drift.data(), worst.data()}; }

  std::vector<double> value, variance, drift, worst, magnitude, p;
};

ULPWISE_VECTORISED void add_rows(const Parts& weights, Panel<double> rows, Parts& sums) {
  double *value = sums.value.data(), *variance = sums.variance.data(), *drift = sums.drift.data();
  double *worst = sums.worst.data(), *magnitude = sums.magnitude.data(), *mean = sums.p.data();
  for (std::int64_t t = 0; t < rows.rows; ++t) {
    const double* row = rows.data + t * rows.columns;
    const double w = weights.value[t], of_variance = weights.variance[t], p = weights.p[t];
    const double of_drift = weights.drift[t], of_worst = weights.worst[t];
#pragma omp simd
    for (std::int64_t d = 0; d < rows.columns; ++d) {
      const double size = std::abs(row[d]);
      value[d] += w * row[d];
      variance[d] += of_variance * size * size;
      drift[d] += of_drift * size;
      worst[d] += of_worst * size;
      magnitude[d] += std::abs(w) * size;
      mean[d] += p * row[d];
    }
  }
}

// One query head's part of a line.
class HeadSum {
 public:
  // Where any of `rounded` holds alike values, their errors add linearly.
  HeadSum(const Rules& rules, Parts weights, const std::vector<std::span<const double>>& rounded,
          Panel<double> rows)
      : sums(rows.columns), rules_(rules), count_(static_cast<double>(rows.rows)) {
    std::vector<double> factors(rows.rows, 1);
    for (const std::span<const double> values : rounded) {
      const Likeness alike(values, rules.stored);
      coherence = std::max(coherence, alike.among_others);
      for (std::size_t t = 0; t < factors.size(); ++t)
        factors[t] = std::max(factors[t], alike.variance_factor(t));
    }
    double total = 0;
    for (std::size_t t = 0; t < factors.size(); ++t) {
      weights.variance[t] *= factors[t];
      total += std::abs(weights.value[t]);
    }
    steps_ = effective_steps(weights.value, rules.arithmetic.u() * total);
    add_rows(weights, rows, sums);
  }

  // The random part may lean as far as its roundings are alike, by up to three times its rms.
  Term term(const char* name, double sigma, double drift, double worst) const {
    return {name, std::min(sigma, worst), drift, worst,
            std::min(3 * coherence, 1.0) * std::min(worst - drift, 3 * sigma)};
  }
  Term of_weights(const char* name, std::size_t d) const {
    return term(name, std::sqrt(sums.variance[d]), sums.drift[d], sums.worst[d]);
  }

  void add_own_error(Budget& budget, std::size_t d) const {
    Sum sum = Sum::unordered(count_, sums.value[d], sums.magnitude[d]);
    sum.effective_steps = steps_;
    add_accumulation(budget, sum, rules_.arithmetic);
  }

  Parts sums;
  double coherence = 0;

 private:
  const Rules& rules_;
  double count_, steps_ = 0;
};

// Terms share one worst case, as they do in the floors. The largest gives its name.
void join(Term& all, const Term& more) {
  const auto size = [](const Term& term) { return usual_sigmas * term.sigma + term.drift; };
  all = {size(more) > size(all) ? more.name : all.name, in_quadrature(all.sigma, more.sigma),
         all.drift + more.drift, all.worst + more.worst, all.lean + more.lean};
}

void finish(Expectation& expected, const Heads& heads, std::int64_t key_head, double value,
            const Term& all) {
  expected.exact = {value, radius_of(heads, all.drift, all.worst, most_terms(heads, key_head))};
  expected.budget.add(all);
  expected.group = engine::key_of(value, engine::key_bits_of(heads.rules.stored));
}

}  // namespace

std::vector<Expectation> expect_dq(const Heads& heads, std::int64_t query_head, std::int64_t row) {
  const QueryHead& head = heads.queries[query_head];
  const std::int64_t key_head = heads.key_head_of(query_head);
  const Rules& rules = heads.rules;
  const Range keys = heads.keys_seen(head, {row, 1});
  const QueryTerms terms = head.terms_of(row);
  Pairs pairs;
  heads.multiply_pairs(query_head, {row, 1}, keys, false, true, pairs);
  to_probabilities(pairs.p.values(), &terms.lse, 0);
  Parts weights(keys.count);
  rules.weigh_keys(pairs.p.values(), pairs.dp.data(), terms, weights.weights());
  std::ranges::copy(pairs.p.values(), weights.p.begin());
  const HeadSum sum(rules, weights, {weights.p, weights.value},
                    heads.keys[key_head].k.values.panel(keys));

  std::vector<Expectation> line(heads.arguments.head_size);
  for (std::size_t d = 0; d < line.size(); ++d) {
    const double value = sum.sums.value[d];
    Term all = sum.of_weights("rounding of P and dS", d);
    const double own = all.sigma;
    const auto add_shared = [&](const char* name, const SharedError<double>& error, double factor) {
      join(all, sum.term(name, error.sigma * factor, error.drift * factor, error.worst * factor));
    };
    add_shared("the forward pass's LSE", terms.of_lse, std::abs(value));
    add_shared("delta", terms.of_delta, std::abs(rules.scale * sum.sums.p[d]));
    finish(line[d], heads, key_head, value, all);
    sum.add_own_error(line[d].budget, d);
    if (all.sigma > std::numbers::sqrt2 * own)
      line[d].group = engine::key_of(terms.delta, engine::key_bits_of(rules.stored));
  }
  return line;
}

std::vector<Expectation> expect_by_key(const Heads& heads, std::int64_t key_head, std::int64_t key,
                                       bool is_dk) {
  const AttentionArguments& arguments = heads.arguments;
  const Rules& rules = heads.rules;
  std::vector<Expectation> line(is_dk ? arguments.head_size : arguments.value_size);
  std::vector<HeadSum> sums;
  for (std::int64_t member = 0; member < arguments.group; ++member) {
    const std::int64_t query_head = key_head * arguments.group + member;
    const QueryHead& head = heads.queries[query_head];
    const Range rows = heads.queries_seeing(head, {key, 1});
    const QueryTermsOf<const double*> terms = head.terms_from(rows.first);
    Pairs pairs;
    heads.multiply_pairs(query_head, rows, {key, 1}, true, is_dk, pairs);
    to_probabilities(pairs.p.values(), terms.lse, 1);
    Parts weights(rows.count);
    rules.weigh_queries(pairs.p.values(), is_dk ? pairs.dp.data() : nullptr, terms,
                        weights.weights());
    std::vector<std::span<const double>> rounded{pairs.p.values()};
    if (is_dk) rounded.emplace_back(weights.value);
    if (is_dk && head.o.rows() == 0) rounded.emplace_back(terms.delta, rows.count);
    sums.emplace_back(rules, weights, rounded, (is_dk ? head.q : head.d_o).values.panel(rows));
  }

  const int bits = engine::key_bits_of(rules.stored);
  for (std::size_t d = 0; d < line.size(); ++d) {
    double value = 0;
    Term all{.name = "none", .worst = 0};
    for (const HeadSum& sum : sums) {
      const double part = sum.sums.value[d];
      Term own = sum.of_weights(is_dk ? "rounding of P, dS and O" : "rounding of P", d);
      if (sums.size() > 1) {
        const double most = std::abs(part) + own.worst, size = rules.stored.unit_roundoff * most;
        const double lost = std::min(most, rules.most_lost());
        join(own, sum.term("rounding of a head's part", size * std::numbers::inv_sqrt3, lost,
                           size + lost));
      }
      // Heads may be copies of each other, and then err alike.
      own.sigma *=
          std::sqrt(std::ranges::count(sums, engine::key_of(part, bits), [&](const HeadSum& other) {
            return engine::key_of(other.sums.value[d], bits);
          }));
      join(all, own);
      sum.add_own_error(line[d].budget, d);
      value += part;
    }
    finish(line[d], heads, key_head, value, all);
  }
  return line;
}

}  // namespace ulpwise::backward
