// Joins the splits of a block of queries: o = sum exp(lse_part - lse) o_part.
#pragma once

#include "kernels/sdpa/query_block.hpp"
#include "kernels/staging.hpp"

namespace ulpwise::device {

ULPWISE_DEVICE void store_lse(const AttentionArguments& a, const QueryBlock& block, int row,
                              float lse) {
  if (!a.lse) return;
  store(a.lse, a.lse.offset(block.batch, block.head, block.first_token + row),
        lse == -infinity ? a.empty_lse : lse * a.lse_factor);
}

template <typename Hooks>
struct MergeSplits {
  struct Shared {};

  AttentionArguments a;
  Hooks hooks;

  ULPWISE_DEVICE void operator()(Shared& /*shared*/) const {
    const QueryBlock block(a, workgroup_index());
    const RowTeam team;
    if (team.row >= block.rows) return;
    const Index token = block.first_token + team.row;
    const auto part = [&](const View& parts, Index split, int i) {
      return element<float>(parts,
                            parts.offset(block.batch, block.head * a.splits + split, token, i));
    };

    float max = -infinity;
    for (Index split = 0; split < a.splits; ++split) max = fmaxf(max, part(a.lse_parts, split, 0));
    const bool guarded = hooks.does(Hook::guard_empty_merge);
    if (guarded) max = finite_or_zero(max);
    const auto weight = [&](Index split) {
      return fast_exp(hooks.value(Hook::merge_exponent, part(a.lse_parts, split, 0) - max));
    };

    float sum = 0;
    for (Index split = 0; split < a.splits; ++split) sum += weight(split);
    if (team.member == 0) store_lse(a, block, team.row, max + logf(sum));

    const float inverse = sum == 0 && guarded ? 0 : fast_reciprocal(sum);
    for (int i = team.member; i < a.value_size; i += team.size) {
      float total = 0;
      for (Index split = 0; split < a.splits; ++split) {
        total = fmaf(weight(split), part(a.o_parts, split, i), total);
      }
      store(a.o, a.o.offset(block.batch, block.head, token, i),
            hooks.value(Hook::output, total * inverse));
    }
  }
};

}  // namespace ulpwise::device
