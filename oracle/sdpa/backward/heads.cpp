#include "oracle/sdpa/backward/heads.hpp"

#include <numbers>
#include <ranges>

#include "oracle/numbers/load.hpp"
#include "oracle/numbers/row_math.hpp"
#include "oracle/parallel.hpp"

namespace ulpwise::backward {
namespace {

template <typename LoadRow>
Matrix loaded(std::int64_t rows, std::int64_t columns, LoadRow load_row) {
  Matrix matrix;
  matrix.resize(rows, columns);
  for (std::int64_t i = 0; i < rows; ++i) load_row(i, matrix.row(i));
  return matrix;
}

Summed summed(Matrix values) {
  NarrowMatrix sizes = values.mapped<float>([](double x) { return std::abs(x); });
  NarrowMatrix squares = values.mapped<float>([](double x) { return x * x; });
  return {std::move(values), std::move(sizes), std::move(squares)};
}

std::vector<double> norms_of_rows(const Matrix& matrix) {
  std::vector<double> norms(matrix.rows());
  for (std::int64_t i = 0; i < matrix.rows(); ++i)
    norms[i] = std::sqrt(squared_norm(matrix.row(i)));
  return norms;
}

// NaN if any is.
double longest_of(std::span<const double> norms) {
  return std::ranges::any_of(norms, [](double norm) { return std::isnan(norm); })
             ? not_a_number
             : largest_magnitude(norms);
}

}  // namespace

QueryTerms QueryHead::terms_of(std::int64_t row) const {
  QueryTerms one;
  one.with(terms, [&](double& own, const std::vector<double>& all) { own = all[row]; });
  return one;
}

QueryTermsOf<const double*> QueryHead::terms_from(std::int64_t row) const {
  QueryTermsOf<const double*> some;
  some.with(terms, [&](const double*& own, const auto& all) { own = all.data() + row; });
  return some;
}

Heads::Heads(const Problem& problem, const Contract& contract)
    : arguments(problem),
      rules{format_of(arguments.q_type),
            matrix_arithmetic(contract, arguments.q_type, arguments.q_type, arguments.q_type),
            problem.number("scale")},
      queries(arguments.sequences.size() * arguments.heads),
      keys(queries.size() / arguments.group) {
  const auto flat = [&](const char* name) {
    return problem.has(name) ? std::optional(row_major(problem.tensor(name))) : std::nullopt;
  };
  const std::optional<Tensor> d_o = flat("do"), o = flat("o"), lse = flat("lse");
  parallel_for(std::ssize(queries), [&](std::int64_t index) {
    QueryHead& head = queries[index];
    head.first = {index / arguments.heads, index % arguments.heads, 0};
    const Range rows = arguments.sequences[head.first.batch].queries;
    const Range columns = arguments.sequences[head.first.batch].keys;
    const auto at = [&](std::int64_t row) { return Query{head.first.batch, head.first.head, row}; };
    const auto like_o = [&](const Tensor& tensor) {
      return loaded(rows.count, arguments.value_size,
                    [&](auto i, auto out) { load(tensor, arguments.o_index(at(i)), 1, out); });
    };
    head.q = summed(loaded(rows.count, arguments.head_size,
                           [&](auto i, auto out) { arguments.load_query(at(i), out); }));
    head.d_o = summed(like_o(*d_o));
    if (o) head.o = like_o(*o);
    for (std::int64_t i = 0; lse && i < rows.count; ++i) {
      head.lse.push_back(lse->at(arguments.lse_index(at(i))) *
                         (arguments.lse.base_two ? std::numbers::ln2 : 1));
    }
    head.terms.with(head.terms, [count = rows.count](auto& all, auto&) { all.resize(count); });
    head.is_unbounded.resize(rows.count);
    if (index % arguments.group != 0) return;

    KeyHead& shared = keys[key_head_of(index)];
    shared.k = summed(loaded(columns.count, arguments.head_size,
                             [&](auto j, auto out) { arguments.load_key(head.first, j, out); }));
    shared.v = loaded(columns.count, arguments.value_size,
                      [&](auto j, auto out) { arguments.load_value(head.first, j, out); });
    shared.narrow_k = shared.k.values.mapped<float>(std::identity{});
    shared.narrow_v = shared.v.mapped<float>(std::identity{});
    shared.k_norms = norms_of_rows(shared.k.values);
    shared.k_norm = longest_of(shared.k_norms);
    shared.v_norm = longest_of(norms_of_rows(shared.v));
  });
}

// Both ends of a band rise with its row.
Range Heads::keys_seen(const QueryHead& head, Range rows) const {
  std::int64_t first = max_reduction, end = 0;
  for (Query query{head.first.batch, head.first.head, rows.first}; query.row < rows.end();
       ++query.row) {
    const Range band = arguments.band(query);
    if (band.count == 0) continue;
    first = std::min(first, band.first);
    end = band.end();
  }
  return end == 0 ? Range{} : Range::between(first, end);
}

Range Heads::queries_seeing(const QueryHead& head, Range columns) const {
  return Range{0, head.q.values.rows()}.trimmed([&](std::int64_t row) {
    return arguments.band({head.first.batch, head.first.head, row}).within(columns).count == 0;
  });
}

Range Heads::unbounded_keys(std::int64_t key_head) const {
  std::int64_t first = max_reduction, end = 0;
  for (const QueryHead& head :
       std::span(queries).subspan(key_head * arguments.group, arguments.group)) {
    const Range rows = Range{0, std::ssize(head.is_unbounded)}.trimmed(
        [&](std::int64_t row) { return head.is_unbounded[row] == 0; });
    if (rows.count == 0) continue;
    const Range seen = keys_seen(head, rows);
    first = std::min(first, seen.first);
    end = std::max(end, seen.end());
  }
  return Range::between(first, end);
}

void Heads::multiply_pairs(std::int64_t query_head, Range rows, Range columns, bool by_key,
                           bool with_dp, Pairs& pairs) const {
  const QueryHead& head = queries[query_head];
  const KeyHead& shared = keys[key_head_of(query_head)];
  const auto product = [&](const Matrix& of_queries, const Matrix& of_keys, Matrix& out) {
    Panel<double> left = of_queries.panel(rows), right = of_keys.panel(columns);
    if (by_key) std::swap(left, right);
    out.resize(left.rows, right.rows);
    if (out.size() > 0) multiply(left, right, out, Product::assign_transposed);
  };
  product(head.q.values, shared.k.values, pairs.p);
  if (with_dp) product(head.d_o.values, shared.v, pairs.dp);
  multiply_by(pairs.p.values(), rules.scale);

  const double slope = arguments.slope(head.first);
  std::vector<double> bias(columns.count);
  for (std::int64_t i = 0; i < rows.count; ++i) {
    const Query query{head.first.batch, head.first.head, rows.first + i};
    const auto score = [&](std::int64_t key) -> double& {
      return by_key ? pairs.p(key - columns.first, i) : pairs.p(i, key - columns.first);
    };
    Range band = arguments.band(query).within(columns);
    if (band.count == 0) band.first = columns.first;
    for (std::int64_t key = columns.first; key < band.first; ++key) score(key) = -infinity;
    for (std::int64_t key = band.end(); key < columns.end(); ++key) score(key) = -infinity;
    if (!arguments.has_bias() && slope == 0) continue;
    arguments.load_bias(query, band.first, std::span(bias).first(band.count));
    const std::int64_t diagonal = arguments.diagonal(query);
    for (std::int64_t key = band.first; key < band.end(); ++key)
      score(key) += bias[key - band.first] - slope * static_cast<double>(std::abs(key - diagonal));
  }
}

void to_probabilities(std::span<double> scores, const double* lse, std::int64_t step) {
  if (step != 0) std::transform(scores.begin(), scores.end(), lse, scores.begin(), std::minus{});
  const double top = largest(scores);
  if (top == -infinity) {
    std::ranges::fill(scores, 0);
    return;
  }
  const double factor = std::exp(step == 0 ? top - *lse : top);
  exponentiate(scores, top);
  multiply_by(scores, factor);
}

}  // namespace ulpwise::backward
