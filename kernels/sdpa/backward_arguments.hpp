#pragma once

#include "kernels/sdpa/arguments.hpp"

namespace ulpwise::device {

// Four blocks of this width fit in 48 KiB of shared memory.
constexpr int largest_backward_head = 128;

namespace backward {
// value()
constexpr Hook lse = own_hook(0), delta = own_hook(1), dp = own_hook(2), ds = own_hook(3);
constexpr Hook dq_sum = own_hook(4), dq_scale = own_hook(5), dk_scale = own_hook(6);
constexpr Hook rescale = own_hook(7), dbias = own_hook(8), dsinks = own_hook(9);
// index()
constexpr Hook delta_row = own_hook(10), dp_depth = own_hook(11), queries = own_hook(12);
constexpr Hook keep_column = own_hook(13);
// does()
constexpr Hook leave_k_unscaled = own_hook(14), sum_heads = own_hook(15);
constexpr Hook mask_padding = own_hook(16), softcap_slope = own_hook(17), drop_dp = own_hook(18);
constexpr Hook clear_unused = own_hook(19);
}  // namespace backward

struct BackwardArguments : AttentionArguments {
  View d_o, dq, dk, dv, dbias, dsinks;
  View delta;    // As lse.
  View dq_sums;  // In fp32, for the atomics. Without it, dQ has a pass of its own.
  Index query_batches, key_batches;  // The first axes of q and k, which are 1 when packed.
};

// `o` and `lse` hold a forward pass's results.
void launch_attention_backward(const BackwardArguments& arguments, const Machine& machine,
                               const Defect& defect, void* stream);

}  // namespace ulpwise::device
