#include "oracle/sdpa/weighted_mean.hpp"

#include <numbers>

#include "oracle/budget/sum.hpp"
#include "oracle/numbers/row_math.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/sdpa/arguments.hpp"
#include "oracle/sdpa/columns.hpp"
#include "oracle/vectorised.hpp"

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
  if (!inputs.left_out.empty()) budget.add(at_most("rounded probabilities", inputs.left_out[c]));
  if (arithmetic.flushes_operands) budget.add(at_most("flushed operands", sums.subnormal[c]));
  if (arithmetic.tf32) budget.add(at_most("tf32 operands", tf32_error * sums.magnitude[c]));
  return budget;
}

ULPWISE_VECTORISED void add_distances(std::span<const double> v, const double* o, double p,
                                      double* mean, double* farthest) {
#pragma omp simd
  for (std::size_t c = 0; c < v.size(); ++c) {
    const double distance = std::abs(v[c] - o[c]);
    mean[c] += p * distance;
    farthest[c] = distance > farthest[c] ? distance : farthest[c];
  }
}

// Every weight that matters is off in fp64 by a factor of exp(off) at most. The rest are off by
// `negligible` in all.
struct WeightDoubt {
  double off = 0, negligible = 0;
  std::vector<bool> matters;
};

WeightDoubt doubt_in_weights(const MeanInputs& inputs, double max) {
  const auto best =
      std::ranges::find(inputs.scores, max, [](const Score& score) { return score.exact.value; });
  WeightDoubt doubt;
  for (const Score& score : inputs.scores) {
    const double distance = max - score.exact.value;
    const double least =
        distance * (1 - 0x1p-50) - score.exact.safe_radius() - best->exact.safe_radius();
    doubt.matters.push_back(least <= 1 - lowest_exponent);
    if (doubt.matters.back())
      doubt.off = std::max(doubt.off, score.exact.radius + (distance + 8) * fp64_roundoff);
    if (distance > -lowest_exponent - 1) doubt.negligible += 8 * lost_exponential;
  }
  return doubt;
}

// The weights sum to 1 whatever their errors, so those reach o times v - o, and o stays among the
// v that matter. That takes a pass over V, which only huge scores need.
std::vector<double> doubt_in_columns(const MeanInputs& inputs, std::span<const double> p,
                                     const WeightDoubt& doubt, const ColumnSums& sums) {
  const double relative = std::expm1(2 * doubt.off);
  std::vector<double> bounds(inputs.width);
  if (doubt.off < 0x1p-36) {
    for (std::int64_t c = 0; c < inputs.width; ++c) bounds[c] = relative * sums.magnitude[c];
    return bounds;
  }
  std::vector<double> v(inputs.width), farthest(inputs.width);
  for (std::size_t j = 0; j < p.size(); ++j) {
    if (!doubt.matters[j]) continue;
    load_or_clear(inputs, inputs.scores[j].key, v);
    add_distances(v, sums.sum, p[j], bounds.data(), farthest.data());
  }
  for (std::int64_t c = 0; c < inputs.width; ++c)
    bounds[c] = doubt.off < 0.5 ? std::min(relative * bounds[c], farthest[c]) : farthest[c];
  return bounds;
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

  const WeightDoubt doubt = doubt_in_weights(inputs, max);
  const std::int64_t length = segment_length(inputs.steps);
  const double of_sums =
      static_cast<double>(length + ceil_div(inputs.steps, length) + std::ssize(p) + 8) *
      fp64_roundoff;

  const ColumnSums sums = sum_columns(inputs, p, arithmetic);
  const std::vector<double> of_weights = doubt_in_columns(inputs, p, doubt, sums);
  WeightedMean mean{.o = std::vector<Expectation>(inputs.width)};
  mean.lse.exact = Bounded{max} + Bounded{std::log(total), 1.01 * (doubt.off + of_sums) +
                                                               8 * fp64_roundoff * std::log(total)};
  if (p.size() == 1 && inputs.left_out.empty()) mean.lse.exact = inputs.scores[0].exact;
  for (std::int64_t c = 0; c < inputs.width; ++c) {
    const double largest = sums.largest[c],
                 left_out = inputs.left_out.empty() ? 0 : inputs.left_out[c];
    const double underflow =
        (doubt.negligible + fp64_underflow) * largest + inputs.steps * fp64_underflow;
    const double radius = 1.01 * (of_weights[c] + of_sums * sums.magnitude[c]) + underflow;
    mean.o[c].exact = sums.non_finite[c] != 0
                          ? Bounded{sums.non_finite[c]}
                          : Bounded{sums.sum[c], (largest == 0 ? 0 : radius) + left_out};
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
