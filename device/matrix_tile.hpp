// The matrix tile: a wave multiplies 16-row operands in shared memory into a 16 x 16 fp32 tile
// that is spread over its lanes.
#pragma once

#include "device/lane_layout.hpp"
#include "device/numbers.hpp"

#if defined(__CUDACC__) || defined(__HIP__)
#include "device/gpu/matrix_instruction.hpp"
#else
#include "device/host/matrix_instruction.hpp"
#endif

namespace ulpwise::device {

using Tile = Fragment<float>;

template <typename T>
struct Operand {
  const T* start;
  int row_stride;
  int column_stride;

  ULPWISE_DEVICE T operator[](Position at) const {
    return start[at.row * row_stride + at.column * column_stride];
  }
};

// Calls visit(value, position) on this lane's elements of the tile.
template <typename AnyTile, typename Visit>
ULPWISE_DEVICE void for_each_element(AnyTile& tile, Visit visit) {
  ULPWISE_UNROLL
  for (int slot = 0; slot < slots_per_lane(wave_size()); ++slot) {
    visit(tile.slot[slot], d_position(lane_layout(), lane_index(), slot));
  }
}

template <LaneLayout layout, typename T>
ULPWISE_DEVICE void multiply_on_matrix_unit(Tile& tile, Operand<T> a, Operand<T> b, int depth) {
  const int lane = thread_index() & (lanes_of(layout) - 1);
  for (int k = 0; k < depth; k += tile_size) {
    OperandFragment<T, layout> a_part;
    OperandFragment<T, layout> b_part;
    ULPWISE_UNROLL
    for (int slot = 0; slot < operand_slots(layout); ++slot) {
      a_part.slot[slot] = a[a_position(layout, lane, slot)];
      b_part.slot[slot] = b[b_position(layout, lane, slot)];
    }
    matrix_instruction(tile, a_part, b_part);
    a.start += tile_size * a.column_stride;
    b.start += tile_size * b.row_stride;
  }
}

// tile += a b, where a is 16 x depth, b is depth x 16, and depth is a multiple of 16. All lanes
// call it together. Where the chip has no instruction for T, each element is a chain of FMAs.
template <typename T>
ULPWISE_DEVICE void multiply_add(Tile& tile, Operand<T> a, Operand<T> b, int depth) {
  if constexpr (!has_matrix_instruction<T>) {
    for_each_element(tile, [&](float& sum, Position at) {
      for (int k = 0; k < depth; ++k) {
        sum = fmaf(widen(a[{at.row, k}]), widen(b[{k, at.column}]), sum);
      }
    });
  } else {
    with_lane_layout(
        [&](auto layout) { multiply_on_matrix_unit<decltype(layout)::value>(tile, a, b, depth); });
  }
}

}  // namespace ulpwise::device
