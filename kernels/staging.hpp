// Brings a block of 32 rows into shared memory, for the kernels that use the matrix tile.
#pragma once

#include "kernels/hooks.hpp"
#include "kernels/tensors/memory.hpp"

namespace ulpwise::device {

// Four waves, two by two, make a 32 x 32 block of 16 x 16 tiles.
constexpr int waves_per_block = 4;

// An eighth of each wave looks after one row of the block.
struct RowTeam {
  int size = wave_size() / 8;
  int row = wave_index() * 8 + (lane_index() >> (size == 8 ? 3 : 2));
  int member = thread_index() & (size - 1);
};

constexpr int whole_tiles(int count) { return (count + 15) / 16 * 16; }

struct SourceRow {
  Index start;
  Index stride;
  int count;  // Zeros follow. Nothing past it is read, so a row that does not exist has count 0.
};

// The team fills to[0, width). The source is of type T, or of one that T holds exactly.
template <typename T, typename Hooks>
ULPWISE_DEVICE void stage_row(T* to, int width, const View& from, SourceRow row,
                              const RowTeam& team, const Hooks& hooks, Hook site) {
  int i = team.member;
  if (from.type == type_of<T>) {
    for (; i < row.count; i += team.size) {
      to[i] = hooks.value(site, element<T>(from, row.start + i * row.stride));
    }
  } else {
    for (; i < row.count; i += team.size) to[i] = narrow<T>(load(from, row.start + i * row.stride));
  }
  for (; i < width; i += team.size) to[i] = T{};
}

}  // namespace ulpwise::device
