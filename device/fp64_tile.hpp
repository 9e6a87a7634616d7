// A product in plain fp64, whose 16 x 8 sums are spread over 32 threads that lie side by side.
#pragma once

#include "device/device.hpp"
#include "device/lane_layout.hpp"

namespace ulpwise::device {

constexpr int fp64_tile_rows = 16, fp64_tile_columns = 8, fp64_tile_depth = 8;
using Fp64Tile = Fragment<double, 4>;

ULPWISE_DEVICE Position fp64_position(int slot) {
  return d_position(LaneLayout::mma, thread_index() % 32, slot);
}

// Of memory that no program is writing. Its neighbours are fetched into the cache with it.
ULPWISE_DEVICE double load_ahead(const double* address) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  double number;
  asm volatile("ld.global.nc.L2::256B.f64 %0, [%1];" : "=d"(number) : "l"(address));
  return number;
#else
  return *address;
#endif
}

// tile += a b. In shared memory, term k of a's row i is a[k * stride + i], and b's columns lie
// likewise. All 32 threads call it together. Every product is fused with its addition.
ULPWISE_DEVICE void multiply_add(Fp64Tile& tile, const double* a, const double* b, int stride) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  const int lane = thread_index() % 32, near = lane % 4 * stride + lane / 4,
            far = near + 4 * stride;
  asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%0,%1,%2,%3};"
      : "+d"(tile.slot[0]), "+d"(tile.slot[1]), "+d"(tile.slot[2]), "+d"(tile.slot[3])
      : "d"(a[near]), "d"(a[near + 8]), "d"(a[far]), "d"(a[far + 8]), "d"(b[near]), "d"(b[far]));
#else
  ULPWISE_UNROLL
  for (int k = 0; k < fp64_tile_depth; ++k) {
    ULPWISE_UNROLL
    for (int slot = 0; slot < 4; ++slot) {
      const Position at = fp64_position(slot);
      tile.slot[slot] = fma(a[k * stride + at.row], b[k * stride + at.column], tile.slot[slot]);
    }
  }
#endif
}

}  // namespace ulpwise::device
