// The probabilities of one row, and how far a kernel's may be from them.
#pragma once

#include <numbers>

#include "oracle/sdpa/weighted_mean.hpp"

namespace ulpwise {

// A floor is four sigmas, and the sigma of a rounding is its bound over the root of 3.
constexpr double floor_sigmas = 4 * std::numbers::inv_sqrt3;

struct Weight {
  std::int64_t key = no_key;
  double p = 0;
  double moved = 0;     // By the score's error: a sigma while that is small, and then a bound.
  double rounded = 0;   // Half the spacing on which it is rounded to its type.
  double most = 0;      // The most that this rounding changes it.
  double vanished = 0;  // p if that may make it zero.
  bool like_previous = false;  // So near the one before that both may round alike.
};

struct Weights {
  // From the largest down.
  std::vector<Weight> sorted;
  bool small_errors = true;
  double effective_steps = 0;
  double lean = 0;     // Of the rounding, relative to o.
  Budget denominator;  // Relative.
  Budget lse;
  std::uint64_t group = 0;
};

// A weight below it, against a largest of 1, may vanish.
double least_kept_weight(const Arithmetic& arithmetic);
// How the weights, once sorted, may be rounded.
void add_rounding(Weights& weights, double total, const Arithmetic& arithmetic);

// For scores whose largest is `max` and whose probabilities are `p`, of the sum `total`.
Weights weigh(const MeanInputs& inputs, std::span<const double> p, double max, double total,
              const Arithmetic& arithmetic);

}  // namespace ulpwise
