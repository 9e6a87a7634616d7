// Tensors as rows, for kernels that give each row to one wave.
#pragma once

#include "device/machine.hpp"
#include "kernels/hooks.hpp"
#include "kernels/tensors/view.hpp"

namespace ulpwise::device {

// A view's first three axes count the rows, and its last runs along one.
struct Rows {
  Index outer, middle, inner, length;

  constexpr Index count() const { return outer * middle * inner; }
  constexpr Index offset(const View& view, Index row, Index column = 0) const {
    return view.offset(row / inner / middle, row / inner % middle, row % inner, column);
  }
  // count() floats as a tensor with one value for each row.
  constexpr View packed_values(float* values) const {
    return {values, Type::fp32, {middle * inner, inner, 1, 0}};
  }
};

struct Queue {
  Machine machine;
  void* stream;
  Defect defect;
};

}  // namespace ulpwise::device
