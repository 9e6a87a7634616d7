// Which elements of a 16 x 16 x 16 product D = A B + C each lane of a wave holds.
#pragma once

#include <type_traits>

namespace ulpwise::device {

constexpr int tile_size = 16;

// AMD's are as its lab notes and its matrix instruction calculator give them.
enum class LaneLayout {
  // Two of NVIDIA's mma.m16n8k16: columns 0 to 7 in slots 0 to 3, and the rest in slots 4 to 7.
  mma,
  mfma,        // CDNA's v_mfma_f32_16x16x16, on 64 lanes.
  wmma_gfx11,  // Lanes 16 to 31 repeat the first 16 of A and B, and hold the odd rows of D.
  wmma_gfx12,
};

template <LaneLayout layout>
using LayoutConstant = std::integral_constant<LaneLayout, layout>;

constexpr int lanes_of(LaneLayout layout) { return layout == LaneLayout::mfma ? 64 : 32; }

// Of C and D.
constexpr int slots_per_lane(int lanes) { return lanes == 64 ? 4 : 8; }

constexpr int operand_slots(LaneLayout layout) {
  return layout == LaneLayout::wmma_gfx11 ? tile_size : slots_per_lane(lanes_of(layout));
}

struct Position {
  int row;
  int column;
};

// B[k = row][column]
constexpr Position b_position(LaneLayout layout, int lane, int slot) {
  switch (layout) {
    case LaneLayout::mfma: return {lane / 16 * 4 + slot, lane % 16};
    case LaneLayout::wmma_gfx11: return {slot, lane % 16};
    case LaneLayout::wmma_gfx12: return {slot / 4 * 8 + lane / 16 * 4 + slot % 4, lane % 16};
    default: return {lane % 4 * 2 + slot % 2 + slot / 2 % 2 * 8, lane / 4 + slot / 4 * 8};
  }
}

// A[row][k = column], which on AMD's chips is the mirror image of B.
constexpr Position a_position(LaneLayout layout, int lane, int slot) {
  if (layout == LaneLayout::mma)
    return {lane / 4 + slot / 2 % 2 * 8, lane % 4 * 2 + slot % 2 + slot / 4 * 8};
  const Position in_b = b_position(layout, lane, slot);
  return {in_b.column, in_b.row};
}

// C and D
constexpr Position d_position(LaneLayout layout, int lane, int slot) {
  switch (layout) {
    case LaneLayout::mfma: return b_position(layout, lane, slot);
    case LaneLayout::wmma_gfx11: return {2 * slot + lane / 16, lane % 16};
    case LaneLayout::wmma_gfx12: return {lane / 16 * 8 + slot, lane % 16};
    default: return a_position(layout, lane, slot);
  }
}

// One lane's share of a matrix.
template <typename T, int slots = slots_per_lane(32)>
struct Fragment {
  T slot[slots];
};

template <typename T, LaneLayout layout>
using OperandFragment = Fragment<T, operand_slots(layout)>;

}  // namespace ulpwise::device
