#pragma once

#include <span>
#include <vector>

namespace ulpwise {

// Few rows, each with a choice for every key, among which any two keys have each pair of choices.
// `counts` says how many choices each key has; none is 0.
std::vector<std::vector<int>> rows_with_all_pairs(std::span<const int> counts);

}  // namespace ulpwise
