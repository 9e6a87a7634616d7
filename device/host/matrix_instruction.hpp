// The matrix instruction on `host`: the lanes hand in their registers, and the last to arrive runs
// the model.
#pragma once

#include "device/lane_layout.hpp"
#include "device/numbers.hpp"

namespace ulpwise::device {

// fp32 too, whose chain of FMAs is many times faster when the whole tile is done at once.
template <typename T>
constexpr bool has_matrix_instruction = true;

inline LaneLayout lane_layout() { return host::running.layout; }

// Calls visit(layout) with the layout as a constant.
template <typename Visit>
void with_lane_layout(Visit visit) {
  switch (lane_layout()) {
    case LaneLayout::mma: return visit(LayoutConstant<LaneLayout::mma>{});
    case LaneLayout::mfma: return visit(LayoutConstant<LaneLayout::mfma>{});
    case LaneLayout::wmma_gfx11: return visit(LayoutConstant<LaneLayout::wmma_gfx11>{});
    case LaneLayout::wmma_gfx12: return visit(LayoutConstant<LaneLayout::wmma_gfx12>{});
  }
}

// Defined for Fp16, Bf16 and float.
template <typename T, int slots>
void matrix_instruction(Fragment<float>& tile, const Fragment<T, slots>& a,
                        const Fragment<T, slots>& b);

}  // namespace ulpwise::device
