#pragma once

#include "kernels/rows.hpp"

namespace ulpwise::device {

struct NormArguments {
  Rows rows;
  View x, residual, weight, bias, y, residual_out, dy, dx, dresidual, dweight, dbias;
  View mean, rstd;  // Backward, they are in the workspace.
  float eps, weight_offset;
  bool centres;  // LayerNorm does, and RMSNorm does not.
};

// value()
constexpr Hook row_mean = own_hook(0), row_rstd = own_hook(1), before_weight = own_hook(2);
constexpr Hook mean_gradient = own_hook(3), projection = own_hook(4);
// index()
constexpr Hook variance_divisor = own_hook(5), summed_rows = own_hook(6);
// does()
constexpr Hook eps_inside_root = own_hook(7), centre_before_squaring = own_hook(8);

void launch_norm(const NormArguments& arguments, const Queue& queue);
void launch_norm_backward(const NormArguments& arguments, const Queue& queue);

}  // namespace ulpwise::device
