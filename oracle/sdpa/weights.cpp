#include "oracle/sdpa/weights.hpp"

#include <numeric>

#include "oracle/budget/sum.hpp"
#include "oracle/numbers/row_math.hpp"
#include "oracle/parallel.hpp"

namespace ulpwise {
namespace {

double log_sum_exp(std::span<const double> x, std::span<const double> shifts, double sign) {
  std::vector<double> shifted(x.size());
  for (std::size_t j = 0; j < x.size(); ++j) shifted[j] = x[j] + sign * shifts[j];
  const double top = largest(shifted);
  return top + std::log(exponentiate(shifted, top));
}

// Scores off by e change o by sum p (exp(e) - 1) (v - o), over a denominator that is near 1 only
// while every e that matters is small. Beyond that, each p is bounded instead.
void add_score_errors(Weights& weights, const MeanInputs& inputs, double max, double total,
                      double u) {
  const std::size_t count = inputs.scores.size();
  const double log_total = std::log(total);
  std::vector<double> log_p(count), reach(count);
  for (std::size_t j = 0; j < count; ++j) {
    const double score = inputs.scores[j].exact.value;
    log_p[j] = std::max(score - max, -1e300) - log_total;
    reach[j] = usual_sigmas * std::min(inputs.scores[j].sigma + 2 * u * std::abs(score) +
                                           2 * u * std::abs(max) + 4 * u,
                                       1e298);
  }
  const double highest = log_sum_exp(log_p, reach, 1), lowest = log_sum_exp(log_p, reach, -1);
  weights.small_errors = highest - lowest < std::log(4.0);
  for (std::size_t j = 0; j < count; ++j) {
    Weight& weight = weights.sorted[j];
    if (weights.small_errors) {
      const double change =
          reach[j] < 1 ? weight.p * std::expm1(reach[j]) : std::exp(log_p[j] + reach[j]);
      weight.moved = change / usual_sigmas * std::sqrt(inputs.scores[j].repeats);
    } else {
      weight.moved = std::exp(std::min(0.0, log_p[j] + reach[j] - lowest));
    }
  }
  // With errors near fp64's own roundoff, the two sums cannot show them.
  const double least = usual_sigmas * u * (4 * std::abs(max) + 2 * log_total + 4);
  weights.lse.add(at_most("scores", std::max({highest, -lowest, least})));
}

void sort_downward(std::span<Weight> weights) {
  const auto before = [](const Weight& left, const Weight& right) {
    return left.p > right.p || (left.p == right.p && left.key < right.key);
  };
  if (std::ssize(weights) < 4 * keys_per_run)
    return std::sort(weights.begin(), weights.end(), before);
  const std::size_t half = weights.size() / 2;
  parallel_for(2, [&](std::int64_t side) {
    sort_downward(side == 0 ? weights.first(half) : weights.subspan(half));
  });
  std::inplace_merge(weights.begin(), weights.begin() + half, weights.end(), before);
}

void add_denominator(Weights& weights, const MeanInputs& inputs, std::span<const double> p,
                     const Arithmetic& arithmetic) {
  // It may be a column of ones in V, and so be summed on the matrix unit.
  Sum sum = Sum::unordered(static_cast<double>(inputs.steps + 1), 1, 1, infinity);
  sum.effective_steps = weights.effective_steps = effective_steps(p, arithmetic.u());
  Budget summed;
  add_accumulation(summed, sum, arithmetic.in_compute_type());
  Term term{.name = "denominator",
            .sigma = summed.sigma(),
            .drift = summed.drift() + 4 * arithmetic.u(),
            .lean = summed.sigma()};
  if (arithmetic.sum_roundoff > arithmetic.u()) {
    term.lean = term.sigma =
        arithmetic.sum_roundoff * std::sqrt(std::min(sum.steps, most_narrow_steps) / 3);
  }
  weights.denominator.add(term);
  weights.lse.add(term);
}

}  // namespace

// Hardware exp2 flushes at 2^-126, which lazy rescaling can bring 2^10 nearer to the maximum.
double least_kept_weight(const Arithmetic& arithmetic) {
  return std::max(arithmetic.probabilities.absolute, 0x1p10 * arithmetic.compute.min_normal);
}

void add_rounding(Weights& weights, double total, const Arithmetic& arithmetic) {
  const ProbabilityRounding& rounding = arithmetic.probabilities;
  const double unnormalised = least_kept_weight(arithmetic) / total;
  const double tiny = std::max(unnormalised, rounding.normalised);
  double bin_top = infinity, bin = 0, squares = 0, collisions = 0, most = 0, vanished = 0;
  for (Weight& weight : weights.sorted) {
    weight.rounded = std::max(rounding.relative * weight.p, std::min(weight.p, tiny));
    weight.most = weight.rounded;
    if (weight.rounded > std::max(rounding.relative * weight.p, unnormalised) &&
        !rounding.truncated) {
      // A normalised probability is p itself, so where it falls among the subnormals is known.
      const double known = std::abs(std::remainder(weight.p, 2 * tiny)) + 12 * weight.moved;
      weight.most =
          std::min(weight.rounded, std::max({known, rounding.relative * weight.p, unnormalised}));
    }
    weight.vanished = weight.p <= tiny ? weight.p : 0;
    weight.like_previous = bin_top - weight.p <= weight.rounded / 4;
    if (!weight.like_previous) {
      bin_top = weight.p;
      bin = 0;
    }
    squares += weight.rounded * weight.rounded;
    collisions += 2 * weight.rounded * bin;
    bin += weight.rounded;
    most += weight.most;
    vanished += weight.vanished;
  }
  weights.lean = std::sqrt(collisions);
  weights.lse.add({.name = "rounded probabilities",
                   .sigma = std::sqrt((squares + collisions) / 3),
                   .drift = vanished + (rounding.truncated ? rounding.relative / 2 : 0),
                   .worst = most,
                   .lean = std::sqrt(squares + collisions)});
}

Weights weigh(const MeanInputs& inputs, std::span<const double> p, double max, double total,
              const Arithmetic& arithmetic) {
  Weights weights;
  weights.sorted.reserve(p.size());
  for (std::size_t j = 0; j < p.size(); ++j) weights.sorted.push_back({inputs.scores[j].key, p[j]});
  add_score_errors(weights, inputs, max, total, arithmetic.u());
  sort_downward(weights.sorted);
  add_rounding(weights, total, arithmetic);
  add_denominator(weights, inputs, p, arithmetic);
  weights.lse.add(
      at_most("logarithm", arithmetic.u() * (3 * std::abs(max) + 4 * std::log(total) + 4)));

  // Rows whose sums agree to within the rounding have, or may have, the same probabilities.
  const double trait = total > 1 + arithmetic.probabilities.relative ? std::log(total - 1) : max;
  weights.group =
      std::bit_cast<std::uint64_t>(std::floor(trait / arithmetic.probabilities.relative));
  return weights;
}

}  // namespace ulpwise
