#pragma once

#include "oracle/operation.hpp"

namespace ulpwise {

inline std::vector<Cell> cells_of(const Patch& patch) {
  std::vector<Cell> cells;
  for (std::int64_t i = 0; i < std::ssize(patch.lines); ++i) {
    for (std::int64_t j = 0; j < patch.lines[i].count; ++j) cells.push_back({i, j});
  }
  return cells;
}

// Each with all its floors.
template <typename Visit>
void for_each_patch(const Operation& operation, Visit visit) {
  for (std::int64_t block = 0; block < operation.block_count(); ++block) {
    for (const Patch& patch : operation.evaluate(block)) {
      patch.raise_floors(block % 2 == 0 ? cells_of(patch) : std::vector<Cell>());
      visit(patch);
    }
  }
}

}  // namespace ulpwise
