#include <numeric>

#include "oracle/numbers/flushing.hpp"
#include "oracle/numbers/row_math.hpp"
#include "oracle/sdpa/backward/lines.hpp"

namespace ulpwise::backward {
namespace {

// The terms of a sum that are weighed at once, so that they stay in cache.
constexpr std::int64_t run_length = 256;
// With such an error in a score, a budget would be over seven times its terms.
constexpr double unbounded_error = 0.5;
// The share of the budget that a floor may be.
constexpr double floor_share = 0.66;

// Adds up the weights of some lines times the rows that they weigh, run by run.
class LineSums {
 public:
  LineSums(std::int64_t lines, std::int64_t width, const Rules& rules)
      : value(lines, width, 0),
        variance(lines, width, 0),
        drift(lines, width, 0),
        worst(lines, width, 0),
        // Only fp16's underflow makes a drift that a floor needs.
        has_drift_(rules.stored.min_normal > 0x1p-100) {}

  template <typename Weigh>
  void add(const Summed& rows, Range run, Weigh weigh) {
    weights_.resize(value.rows(), run.count);
    for (NarrowMatrix& part : parts_) part.resize(value.rows(), run.count);
    for (std::int64_t i = 0; i < value.rows(); ++i)
      weigh(i,
            Weights<float>{&weights_(i, 0), &parts_[0](i, 0), &parts_[1](i, 0), &parts_[2](i, 0)});
    multiply(weights_, rows.values.panel(run), value, Product::add);
    [[maybe_unused]] const FlushingSubnormals flushing;
    multiply(parts_[0], rows.squares.panel(run), variance, Product::add);
    if (has_drift_) multiply(parts_[1], rows.sizes.panel(run), drift, Product::add);
    multiply(parts_[2], rows.sizes.panel(run), worst, Product::add);
  }

  // A kernel may round each query head's part.
  void end_head(double u) {
    if (earlier_.size() == 0) earlier_ = Matrix(value.rows(), value.columns(), 0);
    for (std::int64_t n = 0; n < value.size(); ++n) {
      const double error = u * std::abs(value.data()[n] - earlier_.data()[n]);
      variance.data()[n] += static_cast<float>(error * error / 3);
      worst.data()[n] += static_cast<float>(error);
      earlier_.data()[n] = value.data()[n];
    }
  }

  // What overflows fp32 gives no floor.
  void finish(Estimates& estimates, double radius_share) {
    estimates.radius = worst.mapped<double>([&](double most) { return radius_share * most; });
    estimates.floor.resize(value.rows(), value.columns());
    for (std::int64_t n = 0; n < value.size(); ++n) {
      const double usual = usual_sigmas * std::sqrt(variance.data()[n]) + drift.data()[n];
      const double most = 0.99 * worst.data()[n];
      estimates.floor.data()[n] = usual + most < infinity ? std::min(floor_share * usual, most) : 0;
    }
    estimates.value = std::move(value);
  }

  Matrix value;
  NarrowMatrix variance, drift, worst;

 private:
  bool has_drift_;
  Matrix weights_, earlier_;
  std::array<NarrowMatrix, 3> parts_;
};

double log_sum_of(std::span<double> scores, double sink, double& top) {
  const double most = std::max(largest(scores), sink);
  if (most == -infinity) {
    std::ranges::fill(scores, 0);
    return top = 0;
  }
  const double total = exponentiate(scores, most) + std::exp(sink - most);
  multiply_by(scores, top = 1 / total);
  return most + std::log(total);
}

// The longest of the keys whose P a kernel may find to be more than zero, when scores are off by
// `error`. fp32 ends at exp(-104). The others lose all of their P, which their weights allow for.
double longest_weighed(std::span<const double> scores, const double* norms, double error) {
  const double least = largest(scores) - 112 - 4 * error;
  double longest = 0;
  for (std::size_t j = 0; j < scores.size(); ++j)
    longest = scores[j] >= least ? std::max(longest, norms[j]) : longest;
  return longest;
}

// All but those of the stored O. It leaves probabilities in place of the scores.
QueryTerms terms_of_row(const Heads& heads, std::int64_t query_head, std::int64_t row, Range keys,
                        std::span<double> p, std::span<const double> dp) {
  const QueryHead& head = heads.queries[query_head];
  const KeyHead& shared = heads.keys[heads.key_head_of(query_head)];
  const Rules& rules = heads.rules;
  const std::span<const double> d_o = head.d_o.values.row(row);
  const bool has_o = head.o.rows() > 0, has_lse = !head.lse.empty();
  const std::vector<double> scores =
      has_lse ? std::vector(p.begin(), p.end()) : std::vector<double>();

  const double per_norm = std::abs(rules.scale) * std::sqrt(squared_norm(head.q.values.row(row)));
  const auto error_with = [&](double k_norm, double lse) {
    return rules.probability_error(heads.arguments.head_size, per_norm * k_norm, lse);
  };
  double k_norm = shared.k_norm;
  if (const double error = error_with(k_norm, 0); error > rules.stored.unit_roundoff / 4)
    k_norm = longest_weighed(p, shared.k_norms.data() + keys.first, error);

  QueryTerms terms;
  double top = 0;
  terms.lse = log_sum_of(p, heads.arguments.sink(head.first), top);
  if (top == 0) return {};
  terms.of_p = error_with(k_norm, terms.lse);
  terms.of_dp = rules.dot_error(std::ssize(d_o)) * std::sqrt(squared_norm(d_o)) * shared.v_norm;
  if (rules.arithmetic.flushes_sums)
    terms.of_dp += 2 * static_cast<double>(d_o.size()) * rules.arithmetic.compute.min_normal;
  terms.delta = std::transform_reduce(p.begin(), p.end(), dp.begin(), 0.0);
  if (terms.of_p >= unbounded_error) return terms;
  if (!has_o || !has_lse) rules.add_forward_errors(terms, p, dp, top);
  if (has_o) {
    const std::span<const double> o = head.o.row(row);
    terms.delta = std::transform_reduce(o.begin(), o.end(), d_o.begin(), 0.0);
    const double error =
        rules.dot_error(std::ssize(o)) * std::sqrt(squared_norm(o) * squared_norm(d_o));
    terms.of_delta = {0, error, error};
  }
  if (has_lse) {
    // An LSE that is not this row's own is left to the formula.
    if (!(std::abs(head.lse[row] - terms.lse) < 0.5)) terms.of_p = not_a_number;
    terms.lse = head.lse[row];
    terms.of_lse = {};
    std::ranges::copy(scores, p.begin());
    to_probabilities(p, &terms.lse, 0);
  }
  return terms;
}

// A query's shared errors reach dQ through dQ itself, and through the mean of K.
void add_shared_errors(LineSums& sums, std::int64_t i, const QueryTerms& terms,
                       std::span<const float> mean_key, double scale) {
  for (std::int64_t d = 0; d < std::ssize(mean_key); ++d) {
    const double by_lse = std::abs(sums.value(i, d)), by_delta = std::abs(scale * mean_key[d]);
    const double of_lse = terms.of_lse.sigma * by_lse, of_delta = terms.of_delta.sigma * by_delta;
    sums.variance(i, d) += static_cast<float>(of_lse * of_lse + of_delta * of_delta);
    sums.worst(i, d) +=
        static_cast<float>(terms.of_lse.worst * by_lse + terms.of_delta.worst * by_delta);
  }
}

}  // namespace

bool estimate_dq(Heads& heads, std::int64_t query_head, Range rows, double most_error,
                 Estimates* dq) {
  QueryHead& head = heads.queries[query_head];
  const std::int64_t key_head = heads.key_head_of(query_head);
  const KeyHead& shared = heads.keys[key_head];
  const Range keys = heads.keys_seen(head, rows);
  Pairs pairs;
  heads.multiply_pairs(query_head, rows, keys, false, true, pairs);

  std::vector<QueryTerms> terms;
  for (std::int64_t i = 0; i < rows.count; ++i)
    terms.push_back(
        terms_of_row(heads, query_head, rows.first + i, keys, pairs.p.row(i), pairs.dp.row(i)));
  const NarrowMatrix p = pairs.p.mapped<float>([](double x) { return x < 0x1p-100 ? 0 : x; });
  const auto mean_of = [&](const NarrowMatrix& values, const Matrix& wide, double norm) {
    // Subnormals would be slow in fp32, and these means enter budgets, so none may be flushed.
    if (keys.count > 0 && norm < 0x1p-60) {
      const Matrix mean(rows.count, wide.columns(), 0);
      multiply(pairs.p, wide.panel(keys), mean, Product::assign);
      return mean.mapped<float>(std::identity());
    }
    NarrowMatrix mean(rows.count, values.columns(), 0);
    if (keys.count > 0) multiply(p, values.panel(keys), mean, Product::assign);
    return mean;
  };
  const NarrowMatrix o =
      head.o.rows() > 0 ? NarrowMatrix() : mean_of(shared.narrow_v, shared.v, shared.v_norm);
  for (std::int64_t i = 0; i < rows.count; ++i) {
    const std::span<const double> d_o = head.d_o.values.row(rows.first + i);
    const double d_o_norm = std::sqrt(squared_norm(d_o));
    if (o.rows() > 0) {
      heads.rules.add_stored_o_errors(terms[i], o.row(i), d_o, keys.count,
                                      d_o_norm * shared.v_norm);
    }
    const double all = terms[i].lse + terms[i].delta + terms[i].of_delta.worst + d_o_norm +
                       squared_norm(head.q.values.row(rows.first + i)) + shared.k_norm +
                       shared.v_norm;
    if (!(terms[i].of_p < most_error) || !std::isfinite(all)) return false;
    if (terms[i].of_p >= unbounded_error) {
      head.is_unbounded[rows.first + i] = 1;
      terms[i] = {terms[i].lse, terms[i].delta};
    }
    heads.rules.add_second_order(terms[i]);
    head.terms.with(terms[i], [&](auto& of_rows, double own) { of_rows[rows.first + i] = own; });
  }
  if (dq == nullptr) return true;

  LineSums sums(rows.count, heads.arguments.head_size, heads.rules);
  for (std::int64_t first = 0; first < keys.count; first += run_length) {
    const std::int64_t count = std::min(run_length, keys.count - first);
    sums.add(shared.k, {keys.first + first, count}, [&](std::int64_t i, Weights<float> out) {
      heads.rules.weigh_keys(pairs.p.row(i).subspan(first, count), &pairs.dp(i, first), terms[i],
                             out);
    });
  }
  if (o.rows() > 0) {
    const NarrowMatrix mean_keys = mean_of(shared.narrow_k, shared.k.values, shared.k_norm);
    for (std::int64_t i = 0; i < rows.count; ++i)
      add_shared_errors(sums, i, terms[i], mean_keys.row(i), heads.rules.scale);
  }
  sums.finish(*dq, radius_of(heads, 1, 1, most_terms(heads, key_head)));
  return true;
}

void estimate_dk_and_dv(const Heads& heads, std::int64_t key_head, Range keys, Estimates* dk,
                        Estimates* dv) {
  const AttentionArguments& arguments = heads.arguments;
  LineSums of_k(keys.count, arguments.head_size, heads.rules);
  LineSums of_v(keys.count, arguments.value_size, heads.rules);
  Pairs pairs;
  for (std::int64_t member = 0; member < arguments.group; ++member) {
    const std::int64_t query_head = key_head * arguments.group + member;
    const QueryHead& head = heads.queries[query_head];
    const Range rows = heads.queries_seeing(head, keys);
    for (std::int64_t first = rows.first; first < rows.end(); first += run_length) {
      const Range run = Range{first, run_length}.within(rows);
      const QueryTermsOf<const double*> terms = head.terms_from(first);
      heads.multiply_pairs(query_head, run, keys, true, dk != nullptr, pairs);
      for (std::int64_t j = 0; j < keys.count; ++j) to_probabilities(pairs.p.row(j), terms.lse, 1);
      const auto add = [&](LineSums& sums, const Summed& summed, bool is_dk) {
        sums.add(summed, run, [&](std::int64_t j, Weights<float> out) {
          heads.rules.weigh_queries(pairs.p.row(j), is_dk ? &pairs.dp(j, 0) : nullptr, terms, out);
        });
      };
      if (dk != nullptr) add(of_k, head.q, true);
      if (dv != nullptr) add(of_v, head.d_o, false);
    }
    if (arguments.group == 1) continue;
    of_k.end_head(heads.rules.stored.unit_roundoff);
    of_v.end_head(heads.rules.stored.unit_roundoff);
  }
  const double radius_share = radius_of(heads, 1, 1, most_terms(heads, key_head));
  if (dk != nullptr) of_k.finish(*dk, radius_share);
  if (dv != nullptr) of_v.finish(*dv, radius_share);
}

}  // namespace ulpwise::backward
