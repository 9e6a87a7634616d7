// RMSNorm and LayerNorm: y = n (weight + weight_offset) + bias, with n = (h - mean) rstd and
// h = x + residual. Contract: the default; everything is fp32, and the variance takes a second
// pass.
#include "kernels/norm/arguments.hpp"
#include "kernels/row_wave.hpp"

namespace ulpwise::device {
namespace {

struct NormRow {
  Row x, residual, weight;
  float weight_offset;
  float mean = 0, rstd = 0;

  ULPWISE_DEVICE NormRow(const NormArguments& a, Index row)
      : x(a.rows, a.x, row),
        residual(a.rows, a.residual, row),
        weight(a.rows, a.weight, row),
        weight_offset(a.weight ? a.weight_offset : 1) {}

  ULPWISE_DEVICE float h(Index j) const { return x[j] + residual[j]; }
  ULPWISE_DEVICE float n(Index j) const { return (h(j) - mean) * rstd; }
  ULPWISE_DEVICE float gain(Index j) const { return weight[j] + weight_offset; }

  // Finds the mean and rstd, and stores them.
  template <typename Hooks>
  ULPWISE_DEVICE void measure(const NormArguments& a, const Hooks& hooks, Index row) {
    const Index length = a.rows.length;
    if (a.centres) {
      const float sum = sum_along(length, hooks, [&](Index j) { return h(j); });
      mean = hooks.value(row_mean, sum / static_cast<float>(length));
    }
    const bool centred = hooks.does(centre_before_squaring);
    const float squares = sum_along(hooks.index(Hook::length, length), hooks, [&](Index j) {
      const float distance = (j < length ? h(j) : 0) - (centred ? mean : 0);
      return distance * distance;
    });
    float variance = squares / static_cast<float>(hooks.index(variance_divisor, length));
    if (!centred) variance = fmaxf(variance - mean * mean, 0);
    const float spread =
        hooks.does(eps_inside_root) ? sqrtf(variance + a.eps) : sqrtf(variance) + a.eps;
    rstd = hooks.value(row_rstd, fast_reciprocal(spread));
    Row(a.rows, a.mean, row).put_once(mean);
    Row(a.rows, a.rstd, row).put_once(rstd);
  }
};

struct NormForward {
  template <typename Hooks>
  static ULPWISE_DEVICE void run(const NormArguments& a, const Hooks& hooks, Index row) {
    NormRow in(a, row);
    in.measure(a, hooks, row);
    const Row bias(a.rows, a.bias, row), y(a.rows, a.y, row), h(a.rows, a.residual_out, row);
    for_each_column(a.rows.length, [&](Index j) {
      h.put(j, in.h(j));
      y.put(j, hooks.value(Hook::output,
                           fmaf(hooks.value(before_weight, in.n(j)), in.gain(j), bias[j])));
    });
  }
};

// With g = dy (weight + weight_offset), dh = rstd (g - mean(g) - n mean(g n)). RMSNorm has no
// mean(g).
struct NormInputGradients {
  template <typename Hooks>
  static ULPWISE_DEVICE void run(const NormArguments& a, const Hooks& hooks, Index row) {
    NormRow in(a, row);
    in.measure(a, hooks, row);
    const Row dy(a.rows, a.dy, row), dx(a.rows, a.dx, row), dresidual(a.rows, a.dresidual, row);
    const auto g = [&](Index j) { return dy[j] * in.gain(j); };
    const auto mean_of = [&](auto term) {
      return sum_along(a.rows.length, hooks, term) / static_cast<float>(a.rows.length);
    };
    const float shift = a.centres ? hooks.value(mean_gradient, mean_of(g)) : 0;
    const float along_n = hooks.value(projection, mean_of([&](Index j) { return g(j) * in.n(j); }));
    for_each_column(a.rows.length, [&](Index j) {
      const float dh = hooks.value(Hook::output, in.rstd * fmaf(-in.n(j), along_n, g(j) - shift));
      dx.put(j, dh);
      dresidual.put(j, dh);
    });
  }
};

// dweight = sum dy n and dbias = sum dy, down the rows. A lane takes one column of a strip.
struct NormWeightGradients {
  template <typename Hooks>
  static ULPWISE_DEVICE void run(const NormArguments& a, const Hooks& hooks, Index strip) {
    constexpr Index rows_per_part = 64;
    const Index j = strip * wave_size() + lane_index();
    if (j >= a.rows.length) return;
    const Index rows = hooks.index(summed_rows, a.rows.count());
    float dweight = 0, dbias = 0;
    for (Index first = 0; first < rows; first += rows_per_part) {
      float of_weight = 0, of_bias = 0;
      for (Index row = first; row < first + rows_per_part && row < rows; ++row) {
        NormRow in(a, row);
        in.mean = Row(a.rows, a.mean, row)[0];
        in.rstd = Row(a.rows, a.rstd, row)[0];
        const float dy = Row(a.rows, a.dy, row)[j];
        of_weight = fmaf(dy, in.n(j), of_weight);
        of_bias += dy;
      }
      dweight = hooks.value(Hook::partial, dweight + of_weight);
      dbias = hooks.value(Hook::partial, dbias + of_bias);
    }
    if (a.dweight) store(a.dweight, a.dweight.offset(0, 0, 0, j), dweight);
    if (a.dbias) store(a.dbias, a.dbias.offset(0, 0, 0, j), dbias);
  }
};

}  // namespace

void launch_norm(const NormArguments& arguments, const Queue& queue) {
  launch_rows<NormForward>(arguments, arguments.rows.count(), queue);
}

void launch_norm_backward(const NormArguments& arguments, const Queue& queue) {
  launch_rows<NormInputGradients>(arguments, arguments.rows.count(), queue);
  if (!arguments.dweight && !arguments.dbias) return;
  launch_rows<NormWeightGradients>(arguments,
                                   steps_in(arguments.rows.length, queue.machine.wave_size), queue);
}

}  // namespace ulpwise::device
