#include "oracle/sdpa/refined_rows.hpp"

#include <numbers>

#include "oracle/formula/rules.hpp"
#include "oracle/numbers/coarse_parts.hpp"
#include "oracle/numbers/row_math.hpp"
#include "oracle/vectorised.hpp"

namespace ulpwise {
namespace {

constexpr std::int64_t refined_tile_keys = 128;

struct ScoreSteps {
  Settled factor;
  double slope, shift;
  double diagonal;  // Counted from the first of these keys.
};

// Makes dot products, given as `high` plus `low`, into scores less the shift.
ULPWISE_VECTORISED void to_exponents(std::span<double> high, double* low, const double* bias,
                                     ScoreSteps steps) {
#pragma omp simd
  for (int j = 0; j < static_cast<int>(high.size()); ++j) {
    const Settled dot = exact_sum(high[j], low[j]);
    const Settled scaled = exact_product(dot.high, steps.factor.high);
    const Settled penalty = exact_product(steps.slope, std::abs(steps.diagonal - j));
    const Settled biased = exact_sum(scaled.high, bias[j]);
    const Settled score = exact_sum(biased.high, -penalty.high);
    const Settled exponent = exact_sum(score.high, -steps.shift);
    const double rest = scaled.low + dot.low * steps.factor.high + dot.high * steps.factor.low +
                        biased.low - penalty.low + score.low + exponent.low;
    const Settled whole = exact_sum(exponent.high, rest);
    const bool matters = whole.high > lowest_exponent;
    high[j] = matters ? whole.high : 2 * lowest_exponent;
    low[j] = matters ? whole.low : 0;
  }
}

struct WeightSums {
  double coarse = 0, rest = 0, rest_sizes = 0;
};

// `coarse` holds the exponentials of `high`, and is left with their coarse parts.
ULPWISE_VECTORISED WeightSums split_weights(std::span<const double> high, const double* low,
                                            double split, double* coarse, double* rest) {
  double of_coarse = 0, of_rest = 0, sizes = 0;
#pragma omp simd reduction(+ : of_coarse, of_rest, sizes)
  for (std::size_t j = 0; j < high.size(); ++j) {
    const double p = coarse[j], part = (p + split) - split;
    const double left = (p - part) + (engine::rules::residual_of_exp(high[j], p) + p * low[j]);
    of_coarse += coarse[j] = part;
    of_rest += rest[j] = left;
    sizes += std::abs(left);
  }
  return {of_coarse, of_rest, sizes};
}

// x y = coarse(x) coarse(y) + [coarse(x), rest(x)] [rest(y), y], of which the first is exact.
class RefinedRows {
 public:
  RefinedRows(const AttentionArguments& arguments, std::span<const Query> queries,
              const AttentionEstimates& estimates)
      : arguments_(arguments),
        queries_(queries),
        estimates_(estimates),
        count_(std::ssize(queries)),
        depth_(arguments.head_size),
        width_(arguments.value_size),
        keys_(Range::between(arguments.band(queries.front()).first,
                             arguments.band(queries.back()).end())),
        dot_bits_(coarse_bits(depth_)),
        sum_bits_(coarse_bits(keys_.count)),
        coarse_q_(count_, depth_, 0),
        both_q_(count_, 2 * depth_, 0),
        high_o_(count_, width_, 0),
        low_o_(count_, width_, 0),
        totals_(count_) {
    for (const double factor : arguments.score_factors(queries[0])) {
      const Settled product = exact_product(factor_.high, factor);
      factor_ = {product.high, product.low + factor_.low * factor};
    }
    std::vector<double> q(depth_);
    for (std::int64_t i = 0; i < count_; ++i) {
      arguments.load_query(queries[i], q);
      split_run(q, splitter(largest_magnitude(q), dot_bits_), &coarse_q_(i, 0),
                &both_q_(i, depth_));
      std::ranges::copy(coarse_q_.row(i), &both_q_(i, 0));
    }
    for (const double largest : estimates.largest_values)
      value_splits_.push_back(splitter(largest, sum_bits_));
  }

  std::vector<RefinedRow> compute() {
    for (std::int64_t first = keys_.first; first < keys_.end(); first += refined_tile_keys) {
      const Range keys = Range{first, refined_tile_keys}.within(keys_);
      const Range rows = Range{0, count_}.trimmed([&](std::int64_t i) {
        return !is_covered(i) || arguments_.band(queries_[i]).within(keys).count == 0;
      });
      if (rows.count > 0) add_tile(rows, keys);
    }
    std::vector<RefinedRow> rows(count_);
    for (std::int64_t i = 0; i < count_; ++i) {
      if (is_covered(i)) rows[i] = finished(i);
    }
    return rows;
  }

 private:
  bool is_covered(std::int64_t i) const { return std::isfinite(estimates_.maxima[i]); }

  void load_tile(Range keys) {
    coarse_k_.resize(keys.count, depth_);
    both_k_.resize(keys.count, 2 * depth_);
    coarse_v_.resize(keys.count, width_);
    both_v_.resize(2 * keys.count, width_);
    for (std::int64_t j = 0; j < keys.count; ++j) {
      const std::span<double> k = both_k_.row(j).last(depth_), v = both_v_.row(keys.count + j);
      arguments_.load_key(queries_[0], keys.first + j, k);
      const double most = largest_magnitude(k);
      largest_k_ = std::max(largest_k_, most);
      split_run(k, splitter(most, dot_bits_), &coarse_k_(j, 0), &both_k_(j, 0));
      arguments_.load_value(queries_[0], keys.first + j, v);
      split_each(v, value_splits_.data(), &coarse_v_(j, 0), &both_v_(j, 0));
    }
  }

  void add_tile(Range rows, Range keys) {
    load_tile(keys);
    for (Matrix* each : {&high_, &low_, &coarse_p_}) each->resize(rows.count, keys.count);
    both_p_.resize(rows.count, 2 * keys.count);
    multiply(coarse_q_.panel(rows), coarse_k_, high_, Product::assign_transposed);
    multiply(both_q_.panel(rows), both_k_, low_, Product::assign_transposed);
    for (std::int64_t i = rows.first; i < rows.end(); ++i) weigh(i, i - rows.first, keys);
    multiply(coarse_p_, coarse_v_, high_o_.panel(rows), Product::add);
    multiply(both_p_, both_v_, low_o_.panel(rows), Product::add);
  }

  // Row `i` of the block is row `at` of the tile.
  void weigh(std::int64_t i, std::int64_t at, Range keys) {
    const Query& query = queries_[i];
    const Range seen = arguments_.band(query).within(keys);
    bias_.assign(keys.count, -infinity);
    if (seen.count > 0 && is_covered(i)) {
      arguments_.load_bias(query, seen.first,
                           std::span(bias_).subspan(seen.first - keys.first, seen.count));
    }
    const auto diagonal = static_cast<double>(arguments_.diagonal(query) - keys.first);
    to_exponents(high_.row(at), &low_(at, 0), bias_.data(),
                 {factor_, arguments_.slope(query), estimates_.maxima[i], diagonal});
    const std::span<double> p = coarse_p_.row(at);
    std::ranges::copy(high_.row(at), p.begin());
    exponentiate(p, 0);
    const WeightSums sums = split_weights(high_.row(at), &low_(at, 0), splitter(1, sum_bits_),
                                          p.data(), &both_p_(at, keys.count));
    std::ranges::copy(p, &both_p_(at, 0));
    totals_[i] = {totals_[i].coarse + sums.coarse, totals_[i].rest + sums.rest,
                  totals_[i].rest_sizes + sums.rest_sizes};
  }

  // A key's rests are at most 2^-bits of its largest. In a covered row plain fp64 errs by under
  // 2^-20, so the low parts are that small, and their own roundings come to under 2^-68.
  double exponent_error(std::int64_t i) const {
    double sizes = 0;
    for (const double part : coarse_q_.row(i)) sizes += std::abs(part);
    const double rests = largest_magnitude(both_q_.row(i).last(depth_));
    const auto depth = static_cast<double>(depth_);
    const double terms = (std::ldexp(sizes, -dot_bits_) + depth * rests) * largest_k_;
    return std::abs(factor_.high) * ((2 * depth + 8) * fp64_roundoff * terms + depth * 0x1p-1000) +
           0x1p-68;
  }

  // The exponential errs by 2^-61, and the last steps in long double by 2^-64 each.
  RefinedRow finished(std::int64_t i) const {
    const Query& query = queries_[i];
    const WeightSums& sums = totals_[i];
    const long double shift = estimates_.maxima[i];
    const long double total = std::exp(arguments_.sink(query) - shift) + sums.coarse + sums.rest;
    const auto keys = static_cast<double>(keys_.count);
    const double roundings = 2 * (refined_tile_keys + keys / refined_tile_keys) + 8;
    const double rests = std::ldexp(sums.coarse, -sum_bits_) + 2 * sums.rest_sizes;
    const double relative = 2.1 * (exponent_error(i) + 0x1p-61) + 0x1p-61 + keys * 0x1p-950 +
                            1.01 * roundings * fp64_roundoff * rests / static_cast<double>(total);
    const double factor = arguments_.value_factor(query);
    RefinedRow row;
    for (std::int64_t c = 0; c < width_; ++c) {
      const long double sum = static_cast<long double>(high_o_(i, c)) + low_o_(i, c);
      const double radius = relative * estimates_.largest_values[c] + keys * 0x1p-1000;
      row.o.push_back(
          {in_two_doubles(sum / total * factor), radius * std::abs(factor) + 0x1p-1000});
    }
    const long double unit = arguments_.lse.base_two ? std::numbers::log2e_v<long double> : 1;
    const long double log_total = std::log(total);
    const auto sizes = static_cast<double>(std::abs(shift) + std::abs(log_total));
    row.lse = {{in_two_doubles((shift + log_total) * unit), 1.5 * (relative + 0x1p-61 * sizes)}};
    // A key that a mask hides may hold anything.
    return {if_finite(std::move(row.o)), if_finite(std::move(row.lse))};
  }

  const AttentionArguments& arguments_;
  std::span<const Query> queries_;
  const AttentionEstimates& estimates_;
  std::int64_t count_, depth_, width_;
  Range keys_;
  int dot_bits_, sum_bits_;
  Settled factor_{1};
  Matrix coarse_q_, both_q_, high_o_, low_o_;
  Matrix coarse_k_, both_k_, coarse_v_, both_v_, high_, low_, coarse_p_, both_p_;  // Of one tile.
  std::vector<WeightSums> totals_;
  std::vector<double> value_splits_, bias_;
  double largest_k_ = 0;
};

}  // namespace

std::vector<RefinedRow> refine_rows(const AttentionArguments& arguments,
                                    std::span<const Query> queries,
                                    const AttentionEstimates& estimates) {
  if (arguments.softcap != 0 || arguments.head_size * arguments.value_size == 0)
    return std::vector<RefinedRow>(queries.size());
  return RefinedRows(arguments, queries, estimates).compute();
}

}  // namespace ulpwise
