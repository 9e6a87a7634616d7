#pragma once

#include "kernels/rows.hpp"

namespace ulpwise::device {

struct CrossEntropyArguments {
  Rows rows;
  View x, dx;
  View labels, lse, dloss;
  View row_losses;  // The loss itself, or the workspace if they are to be reduced.
  View loss;        // If reduced.
  float* divisor;   // In the workspace, for a backward mean.
  Index ignore_index;
  float smoothing;
  float softcap;  // 0 for none.
  bool takes_mean;
};

// value()
constexpr Hook log_of_sum = own_hook(0), cap_slope = own_hook(1);
// index()
constexpr Hook target_column = own_hook(2), smoothed_classes = own_hook(3);
// does()
constexpr Hook cap_target = own_hook(4), count_only_kept = own_hook(5), zero_ignored = own_hook(6);

void launch_cross_entropy(const CrossEntropyArguments& arguments, const Queue& queue);
void launch_cross_entropy_backward(const CrossEntropyArguments& arguments, const Queue& queue);

}  // namespace ulpwise::device
