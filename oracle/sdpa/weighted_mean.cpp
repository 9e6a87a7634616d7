#include "oracle/sdpa/weighted_mean.hpp"

#include <numbers>
#include <utility>

#include "oracle/budget/sum.hpp"
#include "oracle/numbers/row_math.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/sdpa/arguments.hpp"
#include "oracle/sdpa/weights.hpp"
#include "oracle/vectorised.hpp"

namespace ulpwise {
namespace {

// For each column of V, in the order of the keys.
struct ColumnSums {
  explicit ColumnSums(std::int64_t width) : all(10, width, 0) {}

  Matrix all;
  double* sum = all.row(0).data();
  double* lowest = all.row(1).data();
  double* highest = all.row(2).data();
  double* magnitude = all.row(3).data();
  double* widest = all.row(4).data();
  double* segment_sum = all.row(5).data();
  double* segment_magnitude = all.row(6).data();
  double* largest = all.row(7).data();  // Of the finite |v|.
  double* non_finite =
      all.row(8).data();                  // The sum of the other v, whose weights are all positive.
  double* subnormal = all.row(9).data();  // sum p |v| over the subnormal v.

  void end_segment() const {
    for (std::int64_t c = 0; c < all.columns(); ++c) {
      sum[c] += std::exchange(segment_sum[c], 0);
      lowest[c] = std::min(lowest[c], sum[c]);
      highest[c] = std::max(highest[c], sum[c]);
      widest[c] = std::max(widest[c], segment_magnitude[c]);
      magnitude[c] += std::exchange(segment_magnitude[c], 0);
    }
  }
};

ULPWISE_VECTORISED void add_key(const ColumnSums& sums, double p, std::span<const double> v,
                                double floor, double smallest_normal) {
#pragma omp simd
  for (std::size_t c = 0; c < v.size(); ++c) {
    const bool finite = std::abs(v[c]) < infinity;
    const double x = finite ? v[c] : 0;
    const double size = std::abs(x);
    sums.non_finite[c] += finite ? 0 : v[c];
    sums.segment_sum[c] += p * x;
    sums.segment_magnitude[c] += p * aligned_size(x, floor);
    sums.largest[c] = size > sums.largest[c] ? size : sums.largest[c];
    sums.subnormal[c] += size < smallest_normal ? p * size : 0;
  }
}

ColumnSums sum_columns(const MeanInputs& inputs, std::span<const double> p,
                       const Arithmetic& arithmetic) {
  ColumnSums sums(inputs.width);
  std::vector<double> v(inputs.width);
  const std::int64_t length = segment_length(inputs.steps);
  const double floor = alignment_floor(inputs.value_type, arithmetic);
  const double smallest_normal = format_of(inputs.value_type).min_normal;
  for (std::size_t j = 0; j < p.size(); ++j) {
    if (inputs.scores[j].key == no_key) continue;
    inputs.load_value(inputs.scores[j].key, v);
    add_key(sums, p[j], v, floor, smallest_normal);
    if ((j + 1) % length == 0) sums.end_segment();
  }
  sums.end_segment();
  return sums;
}

// For each column, in the order of the weights, and in units of its sum p |v| so that no square
// leaves the range. A probability's error reaches o times v if the denominator was summed before
// the rounding, and times v - o if after.
struct ColumnErrors {
  explicit ColumnErrors(std::int64_t width) : all(13, width, 0) {}

  Matrix all;
  double* inverse_unit = all.row(0).data();
  double* o = all.row(1).data();
  double* moved = all.row(2).data();  // Squares while errors are small, and then a plain sum.
  double* farthest = all.row(3).data();
  double* squares = all.row(4).data();
  double* centred_squares = all.row(5).data();
  double* bin = all.row(6).data();
  double* centred_bin = all.row(7).data();
  double* cross = all.row(8).data();
  double* centred_cross = all.row(9).data();
  double* worst = all.row(10).data();
  double* centred_worst = all.row(11).data();
  double* vanished = all.row(12).data();
};

ULPWISE_VECTORISED void add_key(const ColumnErrors& errors, Weight weight, bool small_errors,
                                std::span<const double> v) {
  const double keep = weight.like_previous ? 1 : 0;
#pragma omp simd
  for (std::size_t c = 0; c < v.size(); ++c) {
    const double unit = errors.inverse_unit[c];
    const double centred = v[c] - errors.o[c];
    const double moved = weight.moved * std::abs(centred) * unit;
    errors.moved[c] += small_errors ? moved * moved : moved;
    errors.farthest[c] =
        std::abs(centred) > errors.farthest[c] ? std::abs(centred) : errors.farthest[c];
    const double before = weight.rounded * v[c] * unit, after = weight.rounded * centred * unit;
    const double bin = keep * errors.bin[c], centred_bin = keep * errors.centred_bin[c];
    errors.squares[c] += before * before;
    errors.centred_squares[c] += after * after;
    errors.cross[c] += 2 * before * bin;
    errors.centred_cross[c] += 2 * after * centred_bin;
    errors.bin[c] = bin + before;
    errors.centred_bin[c] = centred_bin + after;
    errors.worst[c] += std::abs(before);
    errors.centred_worst[c] += std::abs(after);
    errors.vanished[c] += weight.vanished * (std::abs(v[c]) + std::abs(errors.o[c]));
  }
}

ColumnErrors measure_columns(const MeanInputs& inputs, const Weights& weights,
                             const ColumnSums& sums) {
  ColumnErrors errors(inputs.width);
  for (std::int64_t c = 0; c < inputs.width; ++c) {
    errors.inverse_unit[c] = 1 / std::max({sums.magnitude[c], sums.largest[c] * 1e-140, 1e-300});
    errors.o[c] = sums.sum[c];
  }
  const std::vector<double> zeros(inputs.width);
  std::vector<double> v(inputs.width);
  for (const Weight& weight : weights.sorted) {
    if (weight.p == 0 && weight.moved == 0) continue;
    if (weight.key != no_key) inputs.load_value(weight.key, v);
    add_key(errors, weight, weights.small_errors, weight.key == no_key ? zeros : v);
  }
  return errors;
}

Budget column_budget(std::int64_t c, const MeanInputs& inputs, const Weights& weights,
                     const ColumnSums& sums, const ColumnErrors& errors,
                     const Arithmetic& arithmetic) {
  const double size = std::abs(sums.sum[c]), unit = 1 / errors.inverse_unit[c];
  const ProbabilityRounding& rounding = arithmetic.probabilities;
  Budget budget = weights.denominator.scaled(size);
  if (weights.small_errors) {
    const double sigma = std::sqrt(errors.moved[c]) * unit;
    budget.add({.name = "scores", .sigma = sigma, .lean = sigma});
  } else {
    const double reach = std::min(errors.moved[c] * unit, errors.farthest[c]);
    budget.add(at_most("scores", reach * (1 + 2 * rounding.relative + 0x1p-10)));
  }
  const double squares =
      std::max(errors.squares[c] + std::max(errors.cross[c], 0.0),
               errors.centred_squares[c] + std::max(errors.centred_cross[c], 0.0));
  const double worst =
      std::max(errors.worst[c], errors.centred_worst[c] * (1 + 2 * rounding.relative));
  budget.add({.name = "rounded probabilities",
              .sigma = std::sqrt(squares / 3) * unit,
              .drift = errors.vanished[c] + (rounding.truncated ? rounding.relative * size / 2 : 0),
              .worst = worst * unit + errors.vanished[c],
              .lean = weights.lean * size});

  const double swing = sums.highest[c] - sums.lowest[c];
  add_accumulation(
      budget,
      {.steps = static_cast<double>(inputs.steps),
       .magnitude = sums.magnitude[c],
       .swing = swing,
       .bound = partial_sum_bound(swing, sums.widest[c], sums.magnitude[c], arithmetic),
       .effective_steps = weights.effective_steps},
      arithmetic);
  if (arithmetic.flushes_operands) budget.add(at_most("flushed operands", sums.subnormal[c]));
  if (arithmetic.tf32) budget.add(at_most("tf32 operands", tf32_error * sums.magnitude[c]));
  return budget;
}

WeightedMean uniformly(std::int64_t width, Bounded o, Bounded lse) {
  return {std::vector<Expectation>(width, {o}), {lse}};
}

}  // namespace

WeightedMean weighted_mean(MeanInputs inputs, const Arithmetic& arithmetic, bool budgets) {
  if (inputs.scores.empty()) return uniformly(inputs.width, {}, {-infinity});
  std::vector<double> p;
  p.reserve(inputs.scores.size());
  double lost = 0;
  for (const Score& score : inputs.scores) {
    p.push_back(score.exact.value);
    if (std::isinf(score.exact.radius)) lost = infinity;
  }
  const double max = largest(p);
  const double total = exponentiate(p, max);
  if (std::isnan(total) || lost > 0)
    return uniformly(inputs.width, {not_a_number, lost}, {not_a_number, lost});
  multiply_by(p, 1 / total);

  // Every weight that matters is off by a factor of exp(off) at most, and the rest by `negligible`.
  double off = 0, negligible = 0;
  for (const Score& score : inputs.scores) {
    const double distance = max - score.exact.value;
    if (distance - score.exact.safe_radius() > 1 - lowest_exponent) {
      negligible += lost_exponential;
    } else {
      off = std::max(off, score.exact.radius + (distance + 8) * fp64_roundoff);
      if (distance > -lowest_exponent - 1) negligible += 4 * lost_exponential;
    }
  }
  const std::int64_t length = segment_length(inputs.steps);
  const auto roundings =
      static_cast<double>(length + ceil_div(inputs.steps, length) + std::ssize(p) + 8);
  const double relative =
      off < 0.5 ? 1.01 * (std::expm1(2 * off) + roundings * fp64_roundoff) : infinity;

  const ColumnSums sums = sum_columns(inputs, p, arithmetic);
  WeightedMean mean{.o = std::vector<Expectation>(inputs.width)};
  mean.lse.exact =
      Bounded{max} + Bounded{std::log(total), relative + 8 * fp64_roundoff * std::log(total)};
  if (p.size() == 1) mean.lse.exact = inputs.scores[0].exact;
  for (std::int64_t c = 0; c < inputs.width; ++c) {
    const double underflow =
        (negligible + fp64_underflow) * sums.largest[c] + inputs.steps * fp64_underflow;
    const double radius =
        std::isinf(relative) ? infinity : relative * sums.magnitude[c] + underflow;
    mean.o[c].exact = sums.non_finite[c] != 0
                          ? Bounded{sums.non_finite[c]}
                          : Bounded{sums.sum[c], sums.largest[c] == 0 ? 0 : radius};
  }
  if (!budgets) return mean;

  const Weights weights = weigh(inputs, p, max, total, arithmetic);
  const ColumnErrors errors = measure_columns(inputs, weights, sums);
  mean.lse.budget = weights.lse;
  mean.lse.group = weights.group;
  for (std::int64_t c = 0; c < inputs.width; ++c) {
    if (sums.non_finite[c] == 0)
      mean.o[c].budget = column_budget(c, inputs, weights, sums, errors, arithmetic);
    mean.o[c].group = weights.group;
  }
  return mean;
}

Expectation written_as(const LseForm& form, const Expectation& lse, const Arithmetic& arithmetic) {
  if (lse.exact.value == -infinity) return {{form.when_empty}};
  if (!form.base_two || !std::isfinite(lse.exact.value)) return lse;
  const Bounded exact = lse.exact * with_roundings(std::numbers::log2e, 1);
  Budget budget = lse.budget.scaled(std::numbers::log2e);
  return {exact, budget.add(at_most("logarithm", 2 * arithmetic.u() * std::abs(exact.value))),
          lse.group};
}

}  // namespace ulpwise
