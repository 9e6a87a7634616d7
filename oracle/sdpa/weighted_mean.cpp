#include "oracle/sdpa/weighted_mean.hpp"

#include <numbers>

#include "oracle/budget/sum.hpp"
#include "oracle/numbers/row_math.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/sdpa/arguments.hpp"
#include "oracle/sdpa/columns.hpp"

namespace ulpwise {
namespace {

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
      std::max(errors.squares[c] + 2 * std::max(errors.cross[c], 0.0),
               errors.centred_squares[c] + 2 * std::max(errors.centred_cross[c], 0.0));
  const double worst =
      std::max(errors.worst[c], errors.centred_worst[c] * (1 + 2 * rounding.relative));
  budget.add({.name = "rounded probabilities",
              .sigma = std::sqrt(squares / 3) * unit,
              .drift = errors.vanished[c] + (rounding.truncated ? rounding.relative * size / 2 : 0),
              .worst = worst * unit + errors.vanished[c],
              .lean = weights.lean * size});

  const double swing = sums.highest[c] - sums.lowest[c];
  // Where signs cancel the sum wanders, and is mostly under half its bound. That matters only
  // where its roundings are the largest term.
  const bool wanders = arithmetic.accumulator.bits() == 16 && sums.magnitude[c] > 0;
  add_accumulation(
      budget,
      {.steps = static_cast<double>(inputs.steps),
       .magnitude = sums.magnitude[c],
       .swing = swing,
       .bound = partial_sum_bound(swing, sums.widest[c], sums.magnitude[c], arithmetic),
       .effective_steps = weights.effective_steps,
       .usual_share = wanders ? std::sqrt(std::clamp(swing / sums.magnitude[c], 0.25, 1.0)) : 1},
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
