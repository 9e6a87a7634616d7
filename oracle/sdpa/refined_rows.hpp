// Many rows of one head to some 58 bits, for an fp64 output. It takes the steps of the formula's
// residuals, but skips the tiles that a window hides and keeps the rest in cache.
#pragma once

#include "oracle/sdpa/estimate.hpp"

namespace ulpwise {

// Each is empty where it is left to the formula.
struct RefinedRow {
  std::vector<Refined> o, lse;
};

// For the queries that `estimates` were made of.
std::vector<RefinedRow> refine_rows(const AttentionArguments& arguments,
                                    std::span<const Query> queries,
                                    const AttentionEstimates& estimates);

}  // namespace ulpwise
