#pragma once

#include "kernels/rows.hpp"

namespace ulpwise::device {

enum class Gate { silu, gelu_tanh, gelu_erf, relu, sigmoid };

struct GluArguments {
  Rows rows;
  View x, up, y, dy, dx, dup;
  Gate gate;
};

constexpr Hook activated = own_hook(0), sigmoid_slope = own_hook(1);

// Backward if there is a dy.
void launch_glu(const GluArguments& arguments, const Queue& queue);

}  // namespace ulpwise::device
