// Totals by key, to count what repeats. Keys that collide share a total, so a count is never low.
#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "oracle/numbers/scrambled.hpp"

namespace ulpwise {

template <typename Total>
struct HashedBins {
  // With four bins for each key, a key meets a quarter of another on average.
  static HashedBins for_keys(std::size_t count) {
    return {std::vector<Total>(std::bit_ceil(std::min<std::size_t>(4 * count, 1 << 22)))};
  }

  Total& operator[](std::uint64_t key) { return totals[scrambled(key) & (totals.size() - 1)]; }

  std::vector<Total> totals;  // A power of two of them.
};

}  // namespace ulpwise
