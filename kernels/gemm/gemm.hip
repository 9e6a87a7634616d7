// GEMM on the matrix tile, under every schedule.
//
// Contract: the default. Narrow operands lose their zero points and are widened to 16 bits, both
// exactly. Sums and partial sums are fp32, and block scales multiply the sum of each block. The sum
// of one stage of integers is under 2^24 and so exact, and those sums are added as int32.
//
// A workgroup waits only for ranges above its own. Items are handed out from the top down, in the
// order in which workgroups really start, so a wait is always for one that is running. That keeps
// any grid free of deadlock, however few of its workgroups are resident.
#include "kernels/faults/planted_hooks.hpp"
#include "kernels/gemm/reduction.hpp"
#include "kernels/staging.hpp"

namespace ulpwise::device {
namespace {

constexpr int stage_depth = 64;
constexpr int pitch = stage_depth + 8;

template <typename T, typename Hooks>
struct Gemm {
  struct Shared {
    T a[gemm_tile][pitch];
    T b[gemm_tile][pitch];
    unsigned ticket;
    bool last;
  };

  GemmArguments a;
  Hooks hooks;

  ULPWISE_DEVICE void operator()(Shared& shared) const {
    const WorkPlan& plan = a.plan;
    const Index draws = plan.workgroups + (plan.from_queue ? plan.items() : 0);
    Index ticket = plan.from_queue || plan.ranges > 0 ? draw(shared, draws) : workgroup_index();
    while (ticket < plan.items()) {
      run(shared, ticket);
      ticket = plan.from_queue ? draw(shared, draws) : ticket + plan.workgroups;
    }
  }

  // The last of the launch's `draws` puts the counter back.
  ULPWISE_DEVICE Index draw(Shared& shared, Index draws) const {
    barrier();
    if (thread_index() == 0) {
      shared.ticket = atomic_add(a.ticket, 1U);
      if (shared.ticket + 1 == draws) set_flag(a.ticket, 0);
    }
    barrier();
    return shared.ticket;
  }

  ULPWISE_DEVICE void run(Shared& shared, Index ticket) const {
    const WorkPlan& plan = a.plan;
    const Index range = plan.ranges - 1 - ticket;
    const Index base = plan.whole_tiles * plan.iterations;
    Index next = range < 0 ? (-range - 1) * plan.iterations : base + plan.start_of(range);
    const Index end = range < 0 ? next + plan.iterations : base + plan.start_of(range + 1);
    while (next < end) {
      const Index tile = next / plan.iterations, tile_start = tile * plan.iterations;
      const Index stop = end < tile_start + plan.iterations ? end : tile_start + plan.iterations;
      const Index first =
          next == tile_start ? 0 : hooks.index(Hook::first_iteration, next - tile_start);
      TileSums<Hooks> tile_sums(a, hooks, tile);
      accumulate(shared, tile_sums, first * plan.depth, (stop - tile_start) * plan.depth);
      if (tile_sums.contribute(range, shared.last)) tile_sums.finish();
      next = stop;
    }
  }

  // `begin` is where this workgroup's part of the sum starts.
  ULPWISE_DEVICE float block_value(float absent, const BlockView& grid, Index batch, Index line,
                                   Index k, Index begin) const {
    if (!grid.view) return absent;
    const Index block = (hooks.does(count_blocks_from_zero) ? k : k - begin) / grid.depth;
    const bool is_ragged = block > 0 && (block + 1) * grid.depth > a.k;
    if (is_ragged && !hooks.does(scale_ragged_block)) return absent;
    return element_or(absent, grid.view, grid.view.offset(batch, line / grid.height, block));
  }

  // A stage lies within one block of every grid.
  ULPWISE_DEVICE int stage_length(Index k, Index end) const {
    Index stop = end < k + stage_depth ? end : k + stage_depth;
    const auto cut_by = [&](const BlockView& grid) {
      if (grid.view && (k / grid.depth + 1) * grid.depth < stop)
        stop = (k / grid.depth + 1) * grid.depth;
    };
    cut_by(a.a.zeros);
    cut_by(a.a.scales);
    cut_by(a.b.zeros);
    cut_by(a.b.scales);
    return stop - k;
  }

  ULPWISE_DEVICE void stage(T* to, const OperandView& from, Index batch, Index line, bool exists,
                            Index k, int count, Index begin) const {
    const RowTeam team;
    const View& values = from.values;
    const bool scales_first = from.scales.view && !hooks.does(scale_after_product);
    if (!exists || (is_usual(values.type) && !from.zeros.view && !scales_first)) {
      const SourceRow row{values.offset(batch, line, k), values.stride[2], exists ? count : 0};
      return stage_row(to, whole_tiles(count), values, row, team, hooks, Hook::operand);
    }
    const float zero = block_value(0, from.zeros, batch, line, k, begin) +
                       (from.zeros.view ? hooks.index(zero_point_shift, 0) : 0);
    const float scale = scales_first ? block_value(1, from.scales, batch, line, k, begin) : 1;
    const bool swaps =
        !hooks.does(nibble_order) &&
        (values.type == Type::int4 || values.type == Type::uint4 || values.type == Type::e2m1);
    if (swaps && !from.pairs_along_k && (line ^ 1) < from.lines) line ^= 1;
    for (int i = team.member; i < whole_tiles(count); i += team.size) {
      Index depth = k + i;
      if (swaps && from.pairs_along_k && (depth ^ 1) < a.k) depth ^= 1;
      to[i] =
          i < count
              ? narrow<T>((element_or(0, values, values.offset(batch, line, depth)) - zero) * scale)
              : T{};
    }
  }

  ULPWISE_DEVICE void accumulate(Shared& shared, TileSums<Hooks>& tile, Index begin,
                                 Index end) const {
    const RowTeam team;
    const TilePlace& place = tile.place;
    const Index depth = hooks.index(Hook::length, place.end_depth);
    if (begin < place.first_depth) begin = place.first_depth;
    if (end > depth) end = depth;
    const bool scales_sums =
        (a.a.scales.view || a.b.scales.view) && hooks.does(scale_after_product);
    const bool starts_afresh = scales_sums || a.integer_sums;
    for (Index k = begin; k < end;) {
      const int count = stage_length(k, end);
      const Index row = place.first_row + team.row, column = place.first_column + team.row;
      stage(shared.a[team.row], a.a, place.batch, row, row < place.end_row, k, count, begin);
      stage(shared.b[team.row], a.b, place.batch, column, column < a.n, k, count, begin);
      barrier();
      Tile part = starts_afresh ? Tile{} : tile.sums;
      multiply_add<T>(part, {shared.a[tile.wave_row], pitch, 1},
                      {shared.b[tile.wave_column], 1, pitch}, whole_tiles(count));
      const float* next = part.slot;
      for_each_element(tile.sums, [&](float& sum, Position at) {
        const float value = *next++;
        if (a.integer_sums) {
          sum = tile.added(sum, same_bits<float>(static_cast<int>(rintf(value))));
        } else {
          sum = hooks.value(Hook::accumulator,
                            scales_sums ? fmaf(value, scale_at(tile, at, k, begin), sum) : value);
        }
      });
      barrier();
      k += count;
    }
  }

  ULPWISE_DEVICE float scale_at(const TileSums<Hooks>& tile, Position at, Index k,
                                Index begin) const {
    const TilePlace& place = tile.place;
    const Index row = place.first_row + tile.wave_row + at.row;
    const Index column = place.first_column + tile.wave_column + at.column;
    if (row >= place.end_row || column >= a.n) return 0;
    return block_value(1, a.a.scales, place.batch, hooks.index(block_scale_row, row), k, begin) *
           block_value(1, a.b.scales, place.batch, column, k, begin);
  }
};

template <typename Hooks>
struct JoinParts {
  struct Shared {};

  GemmArguments a;
  Hooks hooks;

  ULPWISE_DEVICE void operator()(Shared& /*shared*/) const {
    TileSums<Hooks>(a, hooks, a.plan.whole_tiles + workgroup_index()).join_stored_parts();
  }
};

}  // namespace

void launch_gemm(const GemmArguments& arguments, const Machine& machine, const Defect& defect,
                 void* stream) {
  const WorkPlan& plan = arguments.plan;
  const int threads = waves_per_block * machine.wave_size;
  with_hooks(defect, [&](auto hooks) {
    using Hooks = decltype(hooks);
    if (arguments.multiplied == Type::fp32) {
      launch(Gemm<float, Hooks>{arguments, hooks}, plan.workgroups, threads, stream);
    } else if (arguments.multiplied == Type::bf16) {
      launch(Gemm<Bf16, Hooks>{arguments, hooks}, plan.workgroups, threads, stream);
    } else {
      launch(Gemm<Fp16, Hooks>{arguments, hooks}, plan.workgroups, threads, stream);
    }
    if (plan.reduction == Reduction::parallel) {
      launch(JoinParts<Hooks>{arguments, hooks}, plan.cut_tiles(), threads, stream);
    }
  });
}

}  // namespace ulpwise::device
