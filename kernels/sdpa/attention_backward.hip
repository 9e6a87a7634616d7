// Attention's backward pass. A workgroup holds 32 keys and their dK and dV, and steps along the
// queries of every head that shares them. Each step's part of dQ goes to fp32 atomics; or, in the
// deterministic form, other workgroups hold 32 queries each, and step along the keys.
//
// Contract: the default. P and dS are rounded once to the input type, and all else is fp32.
#include "kernels/faults/planted_hooks.hpp"
#include "kernels/sdpa/backward_tile.hpp"

namespace ulpwise::device {
namespace {

struct NoShared {};

template <typename Visit>
ULPWISE_DEVICE void share_out(Index count, Visit visit) {
  const Index threads = workgroup_count() * thread_count();
  for (Index n = workgroup_index() * thread_count() + thread_index(); n < count; n += threads)
    visit(n);
}

// to = from * factor, or zeros without `from`.
template <typename Hooks>
struct ScaledCopy {
  using Shared = NoShared;

  View to, from;
  Index extent[4];
  float factor;
  Hooks hooks;

  ULPWISE_DEVICE void operator()(Shared& /*shared*/) const {
    share_out(extent[0] * extent[1] * extent[2], [&](Index row) {
      const Index i = row / extent[2] / extent[1], j = row / extent[2] % extent[1];
      const Index k = row % extent[2];
      for (Index l = 0; l < extent[3]; ++l) {
        const float value = from ? element<float>(from, from.offset(i, j, k, l)) * factor : 0;
        store(to, to.offset(i, j, k, l), hooks.value(Hook::output, value));
      }
    });
  }
};

template <typename Hooks>
struct Deltas {
  using Shared = NoShared;

  BackwardArguments a;
  Hooks hooks;

  ULPWISE_DEVICE void operator()(Shared& /*shared*/) const {
    share_out(a.query_blocks() * attention_block, [&](Index n) {
      const QueryBlock block(a, n / attention_block);
      if (n % attention_block >= block.rows) return;
      const Index token = block.first_token + n % attention_block;
      float sum = 0;
      for (int i = 0; i < a.value_size; ++i) {
        sum = fmaf(load(a.d_o, a.d_o.offset(block.batch, block.head, token, i)),
                   load(a.o, a.o.offset(block.batch, block.head, token, i)), sum);
      }
      element<float>(a.delta, a.delta.offset(block.batch, block.head, token)) =
          hooks.value(backward::delta, sum);
    });
  }
};

template <typename Hooks>
struct SinkGradients {
  using Shared = NoShared;

  BackwardArguments a;
  Hooks hooks;

  ULPWISE_DEVICE void operator()(Shared& /*shared*/) const {
    const Index blocks = steps_in(a.queries, attention_block);
    share_out(a.heads, [&](Index head) {
      const float sink = load(a.sinks, a.sinks.offset(0, head));
      float sum = 0;
      for (Index n = 0; n < a.batches * blocks && sink != -infinity; ++n) {
        const QueryBlock block(a, (n / blocks * a.heads + head) * blocks + n % blocks);
        for (Index token = block.first_token; token < block.first_token + block.rows; ++token) {
          const float lse = element<float>(a.lse, a.lse.offset(block.batch, head, token));
          sum -= fast_exp(sink - lse / a.lse_factor) *
                 element<float>(a.delta, a.delta.offset(block.batch, head, token));
        }
      }
      store(a.dsinks, a.dsinks.offset(0, head), hooks.value(backward::dsinks, sum));
    });
  }
};

template <typename T, typename Hooks>
struct Gradients {
  using Shared = BackwardShared<T>;

  BackwardArguments a;
  Hooks hooks;

  ULPWISE_DEVICE void operator()(Shared& shared) const {
    BackwardTile<T, Hooks> tile(a, hooks, shared);
    const Index key_blocks = a.batches * (a.heads / a.group) * steps_in(a.keys, attention_block);
    const Index items = key_blocks + (a.dq && !a.dq_sums ? a.query_blocks() : 0);
    for (Index item = workgroup_index(); item < items; item += workgroup_count()) {
      if (item < key_blocks) {
        hold_keys(tile, item);
      } else {
        hold_queries(tile, QueryBlock(a, item - key_blocks));
      }
    }
  }

  ULPWISE_DEVICE void hold_keys(BackwardTile<T, Hooks>& tile, Index item) const {
    const Index key_blocks = steps_in(a.keys, attention_block);
    const Index blocks = steps_in(a.queries, attention_block);
    const Index first_key = item % key_blocks * attention_block;
    if (blocks == 0) return;
    const Index first_block = item / key_blocks * a.group * blocks;
    const QueryBlock first(a, first_block);
    if (first_key >= first.keys) return;

    GradientTiles dk, dv;
    tile.stage_keys(first, first_key);
    for (Index n = 0; n < a.group * blocks; ++n) {
      if (n % blocks == 0 && !hooks.does(backward::sum_heads)) dk = dv = {};
      QueryBlock block(a, first_block + n);
      if (block.rows > 0) block.rows = hooks.index(backward::queries, block.rows);
      const auto [begin, end] = block.keys_of_split(a, 0);
      if (block.rows <= 0 || first_key < begin || first_key >= end) continue;
      tile.stage_queries(block);
      barrier();
      tile.fill(block, first_key);
      barrier();
      tile.add_to_dv(dv);
      tile.add_to_dk(dk);
      if (a.dq_sums) add_atomically(tile, block);
      barrier();
    }
    const auto finish = [&](const View& to, GradientTiles& sums, int width, float factor) {
      put(tile, sums, {to, first.batch, first.head / a.group, first.key_start + first_key},
          first.keys - first_key, width, factor);
    };
    finish(a.dk, dk, a.head_size, hooks.value(backward::dk_scale, a.scale));
    finish(a.dv, dv, a.value_size, hooks.value(backward::rescale, a.keep_factor));
  }

  ULPWISE_DEVICE void add_atomically(BackwardTile<T, Hooks>& tile, const QueryBlock& block) const {
    GradientTiles dq;
    tile.add_to_dq(dq);
    tile.for_each_sum(dq, block.rows, a.head_size, [&](float sum, int row, int column) {
      const Index offset =
          a.dq_sums.offset(block.batch, block.head, block.first_token + row, column);
      atomic_add(&element<float>(a.dq_sums, offset), sum);
    });
  }

  ULPWISE_DEVICE void hold_queries(BackwardTile<T, Hooks>& tile, const QueryBlock& block) const {
    if (block.rows <= 0) return;
    GradientTiles dq;
    tile.stage_queries(block);
    const auto [begin, end] = block.keys_of_split(a, 0);
    for (Index first_key = begin; first_key < end; first_key += attention_block) {
      tile.stage_keys(block, first_key);
      barrier();
      tile.fill(block, first_key);
      barrier();
      tile.add_to_dq(dq);
      tile.for_each_sum(dq, block.rows, a.head_size,
                        [&](float& sum, int, int) { sum = hooks.value(backward::dq_sum, sum); });
      barrier();
    }
    put(tile, dq, {a.dq, block.batch, block.head, block.first_token}, block.rows, a.head_size,
        hooks.value(backward::dq_scale, tile.scale_after_k()));
  }

  struct Corner {
    const View& view;
    Index batch, head, token;
  };

  ULPWISE_DEVICE void put(BackwardTile<T, Hooks>& tile, GradientTiles& sums, Corner to, Index rows,
                          int width, float factor) const {
    if (!to.view) return;
    tile.for_each_sum(sums, rows, width, [&](float sum, int row, int column) {
      store(to.view, to.view.offset(to.batch, to.head, to.token + row, column),
            hooks.value(Hook::output, sum * factor));
    });
  }
};

}  // namespace

void launch_attention_backward(const BackwardArguments& a, const Machine& machine,
                               const Defect& defect, void* stream) {
  with_hooks(defect, [&](auto hooks) {
    using Hooks = decltype(hooks);
    const auto run = [&](const auto& program, int waves = 1) {
      launch(program, machine.compute_units, waves * machine.wave_size, stream);
    };
    const auto copy = [&](const View& to, const View& from, Index batches, Index heads, Index rows,
                          Index columns, float factor = 0) {
      if (to) run(ScaledCopy<Hooks>{to, from, {batches, heads, rows, columns}, factor, hooks});
    };
    const Index kv_heads = a.heads / a.group;
    if (hooks.does(Hook::clear_sums))
      copy(a.dq_sums, {}, a.query_batches, a.heads, a.queries, a.head_size);
    // No tile reaches unused slots, or the pairs that a window hides.
    if (hooks.does(backward::clear_unused)) {
      if (!a.dq_sums) copy(a.dq, {}, a.query_batches, a.heads, a.queries, a.head_size);
      copy(a.dk, {}, a.key_batches, kv_heads, a.keys, a.head_size);
      copy(a.dv, {}, a.key_batches, kv_heads, a.keys, a.value_size);
      copy(a.dbias, {}, a.batches, a.heads, a.queries, a.keys);
    }
    run(Deltas<Hooks>{a, hooks});
    if (a.dsinks) run(SinkGradients<Hooks>{a, hooks});
    if (a.q.type == Type::fp16) {
      run(Gradients<Fp16, Hooks>{a, hooks}, waves_per_block);
    } else {
      run(Gradients<Bf16, Hooks>{a, hooks}, waves_per_block);
    }
    if (!a.dq_sums) return;
    copy(a.dq, a.dq_sums, a.query_batches, a.heads, a.queries, a.head_size,
         hooks.does(backward::leave_k_unscaled) ? a.scale : ln_2);
  });
}

}  // namespace ulpwise::device
