#pragma once

#include "device/machine.hpp"
#include "kernels/hooks.hpp"
#include "kernels/tensors/view.hpp"

namespace ulpwise::device {

// Queries in a workgroup's block, and keys in one step along the sequence.
constexpr int attention_block = 32;
constexpr int largest_head = 256;

struct AttentionArguments {
  // By batch or page, head, token and element. Packed tensors have no stride for the batch.
  View q, k, v, o;
  View k_scale, v_scale;                                // The same, without the element.
  View lse;                                             // By batch, head and token.
  View bias, mask, keep;                                // By batch, head, query and key.
  View sinks, slopes, q_descale, k_descale, v_descale;  // By batch and head.
  View kv_lengths, q_offsets, kv_offsets, block_table;

  Index batches, heads, group;  // `group` query heads share a head of k and v.
  Index queries;                // In a sequence, or in all of them when packed.
  Index keys;                   // In a sequence, or in a page.
  int head_size, value_size;

  float scale;
  float softcap;      // 0 for none.
  float keep_factor;  // 1 / (1 - dropout).
  bool bottom_right;
  Index window_left, window_right;
  float lse_factor, empty_lse;

  // scale * log2(e), to be folded into the exp2's FMA; 0 to scale each score instead.
  float fused_scale;
  // How far, in log2 units, the row maximum may rise before the sums are rescaled.
  float rescale_slack;

  // With a workspace, each split of the keys writes these in place of o and lse, and the merge
  // kernel joins them. They are laid out as o and lse are, with head * splits + split for the head.
  View o_parts, lse_parts;
  Index splits;

  constexpr Index query_blocks() const {
    return batches * heads * steps_in(queries, attention_block);
  }
};

// The workgroups stride over all blocks and splits, so any number of them will do.
void launch_attention(const AttentionArguments& arguments, Index workgroups, const Machine& machine,
                      const Defect& defect, void* stream);

}  // namespace ulpwise::device
