// One row of attention with its full budget, for any inputs.
#pragma once

#include "oracle/sdpa/arguments.hpp"
#include "oracle/sdpa/weighted_mean.hpp"

namespace ulpwise {

// Scores are summed by `of_scores`, and the weighted values by `of_values`.
struct AttentionArithmetic {
  Arithmetic of_scores, of_values;
};

// Keys so far below a row's best that the compute type cannot hold their weights.
struct FarKeys {
  std::vector<Range> runs;
  std::vector<double> bounds;  // On what they add to each column, exactly or in a sound kernel.
};

// By how much a sound kernel may find two scores of a row closer than they are.
struct ScoreSlack {
  double share = 0, size = 0;

  // For a query and keys of at most these norms, where the best score is `max`.
  ScoreSlack(const AttentionArguments& arguments, const Query& query, const Arithmetic& of_scores,
             double q_norm, double k_norm, double max);
  double least_of(double distance) const { return distance - share * (distance + size); }
};

// Its LSE is as the problem wants it written.
WeightedMean attend(const AttentionArguments& arguments, const Query& query,
                    const AttentionArithmetic& arithmetic, bool budgets, const FarKeys& far);

}  // namespace ulpwise
