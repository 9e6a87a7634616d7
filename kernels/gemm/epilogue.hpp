// From a finished sum to the elements of D and E, all in fp32.
#pragma once

#include "kernels/activations.hpp"
#include "kernels/device/memory.hpp"
#include "kernels/gemm/arguments.hpp"

namespace ulpwise::device {

template <typename Hooks>
ULPWISE_DEVICE float activate(Activation activation, float t, float e, bool drops_nan,
                              const Hooks& hooks) {
  switch (activation) {
    case Activation::none: return t;
    case Activation::relu: return t > 0 || (t != t && !drops_nan) ? t : 0;
    case Activation::gelu_tanh: return gelu_tanh(t, hooks);
    case Activation::gelu_erf: return t * normal_cdf(t);
    case Activation::silu: return t * sigmoid(t);
    case Activation::drelu: return e > 0 ? t : 0;
    case Activation::dgelu_erf: return t * gelu_erf_slope(e);
    case Activation::dgelu_tanh: break;
  }
  return t * gelu_tanh_slope(e);
}

template <typename Hooks>
class Epilogue {
 public:
  ULPWISE_DEVICE Epilogue(const GemmArguments& a, const Hooks& hooks) : a_(a), hooks_(hooks) {}

  // `parts` is the number of workgroups that had a share in the sum.
  ULPWISE_DEVICE void finish(float sum, Index batch, Index row, Index column, Index parts) const {
    if (row >= a_.m || column >= a_.n) return;
    const auto at = [&](const View& view, float absent) {
      return load_or(absent, view, view.offset(batch, row, column));
    };
    const Index scale_row = hooks_.index(Hook::scale_index, row);
    const float a_scale = load_or(1, a_.a_scale, a_.a_scale.offset(batch, scale_row, column));
    float t = a_.alpha == 0
                  ? 0
                  : a_.alpha * a_scale * at(a_.b_scale, 1) * hooks_.value(Hook::finished_sum, sum);
    if (a_.beta != 0 || !hooks_.does(Hook::skip_unused_c))
      t += a_.beta * at(a_.c, 0) * at(a_.c_scale, 1);
    const float bias = at(a_.bias, 0);
    t += parts > 1 ? hooks_.value(Hook::shared_tile_bias, bias) : bias;

    const bool gradient = a_.activation >= Activation::drelu;
    const bool uses_e = a_.e && hooks_.does(Hook::aux);
    const float u =
        activate(a_.activation, t, gradient && uses_e ? at(a_.e, 0) : 0, a_.drops_nan, hooks_);
    if (uses_e && !gradient) {
      put(a_.e, batch, row, column,
          (hooks_.does(Hook::activation_last) ? t : u) * at(a_.e_scale, 1));
    }
    put(a_.d, batch, hooks_.index(Hook::written_row, row), column,
        hooks_.value(Hook::output, u * at(a_.d_scale, 1)));
  }

 private:
  ULPWISE_DEVICE void put(const View& to, Index batch, Index row, Index column, float value) const {
    const float most = largest_finite(to.type);
    if (a_.saturates && fabsf(value) > most) value = copysignf(most, value);
    store(to, to.offset(batch, row, column), value);
  }

  const GemmArguments& a_;
  const Hooks& hooks_;
};

}  // namespace ulpwise::device
