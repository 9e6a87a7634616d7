// One row of attention or of a merge: o = sum p v with p = exp(score) / sum exp(score), and the
// log of that sum. docs/budgets.md derives the terms.
#pragma once

#include "oracle/budget/arithmetic.hpp"
#include "oracle/operation.hpp"

namespace ulpwise {

// A sink is a score with no key, and so with a value of zero.
constexpr std::int64_t no_key = -1;

// The share of a long row that one thread takes at a time.
constexpr std::int64_t keys_per_run = 1024;

struct Score {
  std::int64_t key = no_key;
  Bounded exact;
  double sigma = 0;    // Of the kernel's score, before the maximum is subtracted.
  double repeats = 1;  // How many scores of the row may have the very same error.
};

struct WeightedMean {
  std::vector<Expectation> o;
  Expectation lse;  // In natural units; -inf with no score.
};

struct MeanInputs {
  std::vector<Score> scores;  // In the order of the keys. None is -inf.
  std::int64_t steps = 0;     // Of the kernel's sums: these keys, and those that a mask hides.
  std::int64_t width = 0;
  Type value_type = Type::fp32;
  std::function<void(std::int64_t key, std::span<double> out)> load_value;
  // If keys were left out for having next to no weight: a bound on their part of each column.
  std::span<const double> left_out;
};

WeightedMean weighted_mean(MeanInputs inputs, const Arithmetic& arithmetic, bool budgets);

struct LseForm;
Expectation written_as(const LseForm& form, const Expectation& lse, const Arithmetic& arithmetic);

}  // namespace ulpwise
