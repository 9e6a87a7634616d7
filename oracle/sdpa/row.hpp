// One row of attention with its full budget, for any inputs.
#pragma once

#include "oracle/sdpa/arguments.hpp"
#include "oracle/sdpa/weighted_mean.hpp"

namespace ulpwise {

// Scores are summed by `of_scores`, and the weighted values by `of_values`.
struct AttentionArithmetic {
  Arithmetic of_scores, of_values;
};

// Its LSE is as the problem wants it written.
WeightedMean attend(const AttentionArguments& arguments, const Query& query,
                    const AttentionArithmetic& arithmetic, bool budgets);

}  // namespace ulpwise
