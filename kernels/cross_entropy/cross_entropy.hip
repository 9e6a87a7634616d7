// With z the capped logits and s the smoothing, a row's loss is lse - (1 - s) z[label] - s mean(z).
// Contract: the default; everything is fp32.
#include "kernels/activations.hpp"
#include "kernels/cross_entropy/arguments.hpp"
#include "kernels/row_wave.hpp"

namespace ulpwise::device {
namespace {

ULPWISE_DEVICE Index label_of(const CrossEntropyArguments& a, Index row) {
  return load_index(a.labels, a.rows.offset(a.labels, row));
}

template <typename Hooks>
struct LogitRow {
  const Hooks& hooks;
  Row x;
  float softcap;
  float max = 0, log_sum = 0;  // lse = max + log_sum

  ULPWISE_DEVICE LogitRow(const CrossEntropyArguments& a, const Hooks& hooks, Index row)
      : hooks(hooks), x(a.rows, a.x, row), softcap(a.softcap) {
    const Index length = hooks.index(Hook::length, a.rows.length);
    if (hooks.does(Hook::subtract_max)) max = max_along(length, [&](Index j) { return z(j); });
    const float sum = sum_along(length, hooks, [&](Index j) {
      return hooks.value(Hook::probability, fast_exp(z(j) - max));
    });
    log_sum = hooks.value(log_of_sum, logf(sum));
  }

  ULPWISE_DEVICE float z(Index j) const {
    return softcap == 0 ? x[j] : softcap * tanh_of(x[j] / softcap, hooks);
  }
};

struct RowLosses {
  template <typename Hooks>
  static ULPWISE_DEVICE void run(const CrossEntropyArguments& a, const Hooks& hooks, Index row) {
    const LogitRow<Hooks> logits(a, hooks, row);
    Row(a.rows, a.lse, row).put_once(logits.max + logits.log_sum);
    const Index label = label_of(a, row);
    float loss = 0;
    if (label != a.ignore_index) {
      const Index j = hooks.index(target_column, label);
      float below_max = logits.max - (hooks.does(cap_target) ? logits.z(j) : logits.x[j]);
      if (a.smoothing != 0) {
        const float all =
            sum_along(a.rows.length, hooks, [&](Index i) { return logits.max - logits.z(i); });
        const auto classes = static_cast<float>(hooks.index(smoothed_classes, a.rows.length));
        below_max = (1 - a.smoothing) * below_max + a.smoothing * (all / classes);
      }
      loss = below_max + logits.log_sum;
    }
    Row(a.rows, a.row_losses, row).put_once(loss);
  }
};

// One wave for all rows.
struct ReduceLosses {
  template <typename Hooks>
  static ULPWISE_DEVICE void run(const CrossEntropyArguments& a, const Hooks& hooks,
                                 Index /*row*/) {
    const auto counts = [&](Index row) {
      return label_of(a, row) != a.ignore_index || !hooks.does(count_only_kept) ? 1.0F : 0.0F;
    };
    const float divisor = a.takes_mean ? sum_along(a.rows.count(), SoundHooks{}, counts) : 1;
    if (a.divisor != nullptr && lane_index() == 0) *a.divisor = divisor;
    if (!a.loss) return;
    const float total = sum_along(a.rows.count(), hooks,
                                  [&](Index row) { return Row(a.rows, a.row_losses, row)[0]; });
    if (lane_index() == 0) store(a.loss, 0, total / divisor);
  }
};

// dz = softmax(z) - (1 - s) onehot(label) - s / V, and dz/dx = 1 - (z / softcap)^2.
struct LogitGradients {
  template <typename Hooks>
  static ULPWISE_DEVICE void run(const CrossEntropyArguments& a, const Hooks& hooks, Index row) {
    const Row dx(a.rows, a.dx, row);
    const Index label = label_of(a, row);
    if (label == a.ignore_index && hooks.does(zero_ignored))
      return for_each_column(a.rows.length, [&](Index j) { dx.put(j, 0); });
    const LogitRow<Hooks> logits(a, hooks, row);
    const float factor =
        (a.dloss ? Row(a.rows, a.dloss, row)[0] : 1) / (a.divisor != nullptr ? *a.divisor : 1);
    const float spread = a.smoothing / static_cast<float>(a.rows.length);
    for_each_column(a.rows.length, [&](Index j) {
      const float z = logits.z(j), tanh = a.softcap == 0 ? 0 : z / a.softcap;
      const float wanted = j == label ? (1 - a.smoothing) + spread : spread;
      const float dz = fast_exp((z - logits.max) - logits.log_sum) - wanted;
      dx.put(j,
             hooks.value(Hook::output, factor * dz * hooks.value(cap_slope, fmaf(-tanh, tanh, 1))));
    });
  }
};

}  // namespace

void launch_cross_entropy(const CrossEntropyArguments& arguments, const Queue& queue) {
  launch_rows<RowLosses>(arguments, arguments.rows.count(), queue);
  if (arguments.loss) launch_rows<ReduceLosses>(arguments, 1, queue);
}

void launch_cross_entropy_backward(const CrossEntropyArguments& arguments, const Queue& queue) {
  if (arguments.divisor != nullptr) launch_rows<ReduceLosses>(arguments, 1, queue);
  launch_rows<LogitGradients>(arguments, arguments.rows.count(), queue);
}

}  // namespace ulpwise::device
