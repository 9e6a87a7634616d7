// Many rows of one head at once, a tile of keys at a time, at about the price of the two products.
// Where inputs are not finite or scores are huge, the radius says that fp64 knows nothing.
#pragma once

#include "oracle/sdpa/row.hpp"

namespace ulpwise {

struct AttentionEstimates {
  Estimates o, lse;
  std::vector<FarKeys> far_keys;  // Of each row.
  // Each row's best score or sink. Not finite where it has no key, or fp64 knows nothing of it.
  std::vector<double> maxima;
  std::vector<double> largest_values;  // Of each column of V, in magnitude.
};

// `queries` share a sequence and a head, and their rows rise.
AttentionEstimates estimate_rows(const AttentionArguments& arguments,
                                 std::span<const Query> queries,
                                 const AttentionArithmetic& arithmetic,
                                 const Evaluation& evaluation);

}  // namespace ulpwise
