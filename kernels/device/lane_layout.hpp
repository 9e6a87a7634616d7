// Which elements of a 16 x 16 x 16 product D = A B + C each lane of a wave holds.
//
// 64 lanes: AMD's v_mfma_f32_16x16x16 for f16 and bf16_1k, as laid out in the example of that name
// in AMD's lab notes on matrix cores. 32 lanes: two of NVIDIA's mma.m16n8k16, for columns 0 to 7
// in slots 0 to 3 and columns 8 to 15 in slots 4 to 7.
#pragma once

namespace ulpwise::device {

constexpr int tile_size = 16;

constexpr int slots_per_lane(int lanes) { return lanes == 64 ? 4 : 8; }

struct Position {
  int row;
  int column;
};

// A[row][k = column]
constexpr Position a_position(int lanes, int lane, int slot) {
  if (lanes == 64) return {lane % 16, lane / 16 * 4 + slot};
  return {lane / 4 + slot / 2 % 2 * 8, lane % 4 * 2 + slot % 2 + slot / 4 * 8};
}

// B[k = row][column]
constexpr Position b_position(int lanes, int lane, int slot) {
  if (lanes == 64) return {lane / 16 * 4 + slot, lane % 16};
  return {lane % 4 * 2 + slot % 2 + slot / 2 % 2 * 8, lane / 4 + slot / 4 * 8};
}

// C and D are laid out as B is by AMD, and as A is by NVIDIA.
constexpr Position d_position(int lanes, int lane, int slot) {
  return lanes == 64 ? b_position(lanes, lane, slot) : a_position(lanes, lane, slot);
}

// One lane's share of a matrix.
template <typename T>
struct Fragment {
  T slot[slots_per_lane(32)];
};

}  // namespace ulpwise::device
