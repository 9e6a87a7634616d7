// GEMM on the matrix tile, under every schedule.
//
// Contract: the default. Sums and partial sums are fp32, and fp8 is widened to fp16 first.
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

  ULPWISE_DEVICE void accumulate(Shared& shared, TileSums<Hooks>& tile, Index begin,
                                 Index end) const {
    const RowTeam team;
    const Index depth = hooks.index(Hook::length, a.k);
    if (end > depth) end = depth;
    for (Index k = begin; k < end; k += stage_depth) {
      const int count = end - k < stage_depth ? end - k : stage_depth;
      const auto stage = [&](T* to, const View& from, Index line, Index lines) {
        const SourceRow row{from.offset(tile.batch, line, k), from.stride[2],
                            line < lines ? count : 0};
        stage_row(to, whole_tiles(count), from, row, team, hooks, Hook::operand);
      };
      stage(shared.a[team.row], a.a, tile.first_row + team.row, a.m);
      stage(shared.b[team.row], a.b, tile.first_column + team.row, a.n);
      barrier();
      multiply_add<T>(tile.sums, {shared.a[tile.wave_row], pitch, 1},
                      {shared.b[tile.wave_column], 1, pitch}, whole_tiles(count));
      for_each_element(tile.sums,
                       [&](float& sum, Position) { sum = hooks.value(Hook::accumulator, sum); });
      barrier();
    }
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
    if (arguments.a.type == Type::fp32) {
      launch(Gemm<float, Hooks>{arguments, hooks}, plan.workgroups, threads, stream);
    } else if (arguments.a.type == Type::bf16) {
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
