// dx = y (dy - sum y dy); in the log form, dx = dy - exp(y) sum dy. Contract: the default.
#include "kernels/row_wave.hpp"
#include "kernels/softmax/arguments.hpp"

namespace ulpwise::device {
namespace {

struct SoftmaxBackward {
  template <typename Hooks>
  static ULPWISE_DEVICE void run(const SoftmaxArguments& a, const Hooks& hooks, Index row) {
    const Row y(a.rows, a.y, row), dy(a.rows, a.dy, row), dx(a.rows, a.dx, row);
    const Row prior(a.rows, a.prior, row);
    const float sum = sum_along(hooks.index(Hook::length, a.rows.length), hooks,
                                [&](Index j) { return a.log ? dy[j] : y[j] * dy[j]; });
    for_each_column(a.rows.length, [&](Index j) {
      float result = a.alpha * (a.log ? fmaf(-fast_exp(y[j]), sum, dy[j]) : y[j] * (dy[j] - sum));
      if (a.beta != 0) result = fmaf(a.beta, prior[j], result);
      dx.put(j, hooks.value(Hook::output, result));
    });
  }
};

}  // namespace

void launch_softmax_backward(const SoftmaxArguments& arguments, const Queue& queue) {
  launch_rows<SoftmaxBackward>(arguments, arguments.rows.count(), queue);
}

}  // namespace ulpwise::device
