// A layer of experts in two kernels, with no sorting: a wave takes one token, and a lane one dot
// product at a time. Contract: the default; everything is fp32.
#include "kernels/gemm/epilogue.hpp"
#include "kernels/moe/arguments.hpp"
#include "kernels/row_wave.hpp"

namespace ulpwise::device {
namespace {

// -1 for an entry that names no expert.
ULPWISE_DEVICE Index expert_of(const MoeArguments& a, Index token, Index choice) {
  const Index expert = load_index(a.routing, a.routing.offset(token, choice));
  return expert >= 0 && expert < a.experts ? expert : -1;
}

struct GateAndUp {
  template <typename Hooks>
  static ULPWISE_DEVICE void run(const MoeArguments& a, const Hooks& hooks, Index entry) {
    const Index token = entry / a.top_k, choice = entry % a.top_k;
    const Index expert = expert_of(a, token, choice);
    if (expert < 0) return;
    const float early_weight =
        hooks.does(weigh_once)
            ? 1
            : element_or(1, a.routing_weights, a.routing_weights.offset(token, choice));
    for_each_column(a.inner, [&](Index i) {
      float gate = 0, up = 0;
      for (Index h = 0; h < a.width; ++h) {
        const float x = element_or(0, a.x, a.x.offset(token, h));
        gate = fmaf(x, element_or(0, a.w_gate, a.w_gate.offset(expert, i, h)), gate);
        up = fmaf(x, element_or(0, a.w_up, a.w_up.offset(expert, i, h)), up);
      }
      a.hidden[entry * a.inner + i] =
          activate(a.activation, gate, 0, false, hooks) * up * early_weight;
    });
  }
};

struct DownAndSum {
  template <typename Hooks>
  static ULPWISE_DEVICE void run(const MoeArguments& a, const Hooks& hooks, Index token) {
    for_each_column(a.width, [&](Index h) {
      float total = 0;
      for (Index choice = 0; choice < hooks.index(summed_choices, a.top_k); ++choice) {
        const Index expert = expert_of(a, token, choice);
        if (expert < 0) continue;
        const float* hidden = a.hidden + (token * a.top_k + choice) * a.inner;
        float down = 0;
        for (Index i = 0; i < a.inner; ++i)
          down = fmaf(hidden[i], element_or(0, a.w_down, a.w_down.offset(expert, h, i)), down);
        const Index weight = a.routing_weights.offset(token, hooks.index(weight_choice, choice));
        total = fmaf(down, element_or(1, a.routing_weights, weight), total);
      }
      put_element(a.y, a.y.offset(token, h), total, false);
    });
  }
};

}  // namespace

void launch_moe(const MoeArguments& arguments, const Queue& queue) {
  launch_rows<GateAndUp>(arguments, arguments.tokens * arguments.top_k, queue);
  launch_rows<DownAndSum>(arguments, arguments.tokens, queue);
}

}  // namespace ulpwise::device
