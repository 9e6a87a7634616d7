// The matrix instruction on `host`: the lanes hand in their registers, and the last to arrive runs
// the model.
#pragma once

#include "kernels/device/lane_layout.hpp"
#include "kernels/device/numbers.hpp"

namespace ulpwise::device {

// fp32 too, whose chain of FMAs is many times faster when the whole tile is done at once.
template <typename T>
constexpr bool has_matrix_instruction = true;

// Defined for Fp16, Bf16 and float.
template <typename T>
void matrix_instruction(Fragment<float>& tile, const Fragment<T>& a, const Fragment<T>& b);

}  // namespace ulpwise::device
