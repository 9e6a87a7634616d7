// y = f(x) up, so dx = dy up f'(x) and dup = dy f(x). Contract: the default; everything is fp32.
#include "kernels/activations.hpp"
#include "kernels/glu/arguments.hpp"
#include "kernels/row_wave.hpp"

namespace ulpwise::device {
namespace {

template <typename Hooks>
ULPWISE_DEVICE float gate_value(Gate gate, float x, const Hooks& hooks) {
  switch (gate) {
    case Gate::silu: return x * sigmoid(x);
    case Gate::gelu_tanh: return gelu_tanh(x, hooks);
    case Gate::gelu_erf: return x * normal_cdf(x);
    case Gate::relu: return x < 0 ? 0 : x;
    case Gate::sigmoid: break;
  }
  return sigmoid(x);
}

template <typename Hooks>
ULPWISE_DEVICE float gate_slope(Gate gate, float x, const Hooks& hooks) {
  if (gate == Gate::gelu_tanh) return gelu_tanh_slope(x);
  if (gate == Gate::gelu_erf) return gelu_erf_slope(x);
  if (gate == Gate::relu) return x > 0 ? 1 : 0;
  const float value = sigmoid(x), slope = hooks.value(sigmoid_slope, value * (1 - value));
  return gate == Gate::silu ? fmaf(x, slope, value) : slope;
}

struct Glu {
  template <typename Hooks>
  static ULPWISE_DEVICE void run(const GluArguments& a, const Hooks& hooks, Index row) {
    const Row x(a.rows, a.x, row), up(a.rows, a.up, row), y(a.rows, a.y, row);
    const Row dy(a.rows, a.dy, row), dx(a.rows, a.dx, row), dup(a.rows, a.dup, row);
    for_each_column(hooks.index(Hook::length, a.rows.length), [&](Index j) {
      const float value = hooks.value(activated, gate_value(a.gate, x[j], hooks));
      if (a.dy) {
        dx.put(j, hooks.value(Hook::output, dy[j] * up[j] * gate_slope(a.gate, x[j], hooks)));
        dup.put(j, dy[j] * value);
      } else {
        y.put(j, hooks.value(Hook::output, value * up[j]));
      }
    });
  }
};

}  // namespace

void launch_glu(const GluArguments& arguments, const Queue& queue) {
  launch_rows<Glu>(arguments, arguments.rows.count(), queue);
}

}  // namespace ulpwise::device
