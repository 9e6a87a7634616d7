// Arithmetic models of matrix units. docs/targets.md gives their figures and sources.
#pragma once

#include <array>
#include <string_view>

#include "kernels/device/host/primitives.hpp"
#include "kernels/device/lane_layout.hpp"

namespace ulpwise::device::host {

using Matrix = std::array<std::array<float, tile_size>, tile_size>;

struct MatrixUnit {
  std::string_view name;
  std::string_view arch;  // The chip that it stands for.
  Fp8 fp8;
  // d += a b, for operands of a 16-bit type whose smallest normal number is 2^min_exponent.
  void (*multiply_add)(Matrix& d, const Matrix& a, const Matrix& b, int min_exponent);
};

// Throws BadInput.
const MatrixUnit& matrix_unit_named(std::string_view name);

// d += a b by one rounded FMA for each k, which is how every chip treats fp32.
void chain_fmas(Matrix& d, const Matrix& a, const Matrix& b);

}  // namespace ulpwise::device::host
