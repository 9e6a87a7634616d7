// o = sum exp(lse_part - lse) o_part, over the parts that saw a key. Contract: the default.
#include "kernels/merge/arguments.hpp"
#include "kernels/row_wave.hpp"

namespace ulpwise::device {
namespace {

struct Merge {
  template <typename Hooks>
  static ULPWISE_DEVICE void run(const MergeArguments& a, const Hooks& hooks, Index row) {
    const Index parts = hooks.index(Hook::length, a.parts);
    const Index first_lse = a.rows.offset(a.lse_parts, row);
    const auto lse_of = [&](Index part) {
      const float lse = load(a.lse_parts, first_lse + part * a.lse_step);
      // A library that writes +inf for an empty row does so for an empty part too.
      return lse == infinity && a.empty_lse == infinity ? -infinity : lse;
    };
    const float max = hooks.does(Hook::subtract_max) ? finite_or_zero(max_along(parts, lse_of)) : 0;
    const auto weight = [&](Index part) {
      return hooks.value(Hook::probability, fast_exp((lse_of(part) - max) * a.to_natural));
    };
    const float sum = sum_along(parts, hooks, weight);
    const bool empty = sum == 0 && hooks.does(Hook::guard_empty);
    Row(a.rows, a.lse, row).put_once(empty ? a.empty_lse : max + logf(sum) / a.to_natural);

    const Row o(a.rows, a.o, row);
    for_each_column(a.rows.length, [&](Index j) {
      const Index first = a.rows.offset(a.o_parts, row, j);
      float total = 0;
      for (Index part = 0; part < parts; ++part) {
        if (lse_of(part) == -infinity && hooks.does(skip_empty_parts)) continue;
        total = hooks.value(Hook::accumulator,
                            fmaf(weight(part), load(a.o_parts, first + part * a.o_step), total));
      }
      o.put(j, empty ? 0 : total / sum);
    });
  }
};

}  // namespace

void launch_merge(const MergeArguments& arguments, const Queue& queue) {
  launch_rows<Merge>(arguments, arguments.rows.count(), queue);
}

}  // namespace ulpwise::device
