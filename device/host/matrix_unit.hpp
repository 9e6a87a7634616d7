// Arithmetic models of matrix units. docs/reference/targets.md gives their figures and sources.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "device/host/primitives.hpp"
#include "device/lane_layout.hpp"

namespace ulpwise::device::host {

using Matrix = std::array<std::array<float, tile_size>, tile_size>;

// An fp8 or tf32 instruction, by its published block size, alignment and rounding alone.
struct DotModel {
  int depth = 0;  // 0 if the chip has none.
  int block = 0, fraction_bits = 0;
  bool to_nearest = false;

  float operator()(std::span<const float> a, std::span<const float> b, float addend) const;
};

struct MatrixUnit {
  std::string_view name;
  std::string_view arch;  // The chip that it stands for.
  Fp8 fp8;
  // d += a b, for operands of a 16-bit type whose smallest normal number is 2^min_exponent.
  void (*multiply_add)(Matrix& d, const Matrix& a, const Matrix& b, int min_exponent);
  LaneLayout layout_of_32 = LaneLayout::mma;  // On a wave of 32 lanes.
  DotModel fp8_dot = {}, tf32_dot = {};
};

// In rdna.cpp.
void rdna3(Matrix& d, const Matrix& a, const Matrix& b, int min_exponent);
void rdna4(Matrix& d, const Matrix& a, const Matrix& b, int min_exponent);

// Replaces each element of d that an infinity or a NaN reaches with what IEEE arithmetic gives.
void keep_non_finite(Matrix& d, const Matrix& a, const Matrix& b, const Matrix& c);

// Throws BadInput.
const std::array<MatrixUnit, 5>& matrix_units();

// d += a b by one rounded FMA for each k, which is how every chip treats fp32.
void chain_fmas(Matrix& d, const Matrix& a, const Matrix& b);

}  // namespace ulpwise::device::host
