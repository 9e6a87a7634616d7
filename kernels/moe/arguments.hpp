#pragma once

#include "kernels/gemm/arguments.hpp"
#include "kernels/rows.hpp"

namespace ulpwise::device {

struct MoeArguments {
  View x, y, routing, routing_weights, w_gate, w_up, w_down;
  Index tokens, top_k, experts, width, inner;
  Activation activation;
  float* hidden;  // The workspace: by token, choice and inner column.
};

constexpr Hook weigh_once = own_hook(0), weight_choice = own_hook(1), summed_choices = own_hook(2);

void launch_moe(const MoeArguments& arguments, const Queue& queue);

}  // namespace ulpwise::device
