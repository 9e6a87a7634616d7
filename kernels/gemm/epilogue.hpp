// From a finished sum to the elements of D and E, all in fp32.
#pragma once

#include "kernels/device/memory.hpp"
#include "kernels/gemm/arguments.hpp"

namespace ulpwise::device {

constexpr float root_two_over_pi = 0.797884560802865356F;

ULPWISE_DEVICE float gelu_tanh_of(float x) {
  return tanhf(root_two_over_pi * x * fmaf(0.044715F * x, x, 1));
}
ULPWISE_DEVICE float normal_cdf(float x) { return 0.5F + 0.5F * erff(x * 0.707106781186547524F); }

ULPWISE_DEVICE float activate(Activation activation, float t, float e, bool drops_nan) {
  switch (activation) {
    case Activation::none: return t;
    case Activation::relu: return t > 0 || (t != t && !drops_nan) ? t : 0;
    case Activation::gelu_tanh: return 0.5F * t * (1 + gelu_tanh_of(t));
    case Activation::gelu_erf: return t * normal_cdf(t);
    case Activation::silu: return t * fast_reciprocal(1 + fast_exp(-t));
    case Activation::drelu: return e > 0 ? t : 0;
    case Activation::dgelu_erf:
      return t * fmaf(0.5F * root_two_over_pi * e, fast_exp(-0.5F * e * e), normal_cdf(e));
    case Activation::dgelu_tanh: break;
  }
  const float tanh = gelu_tanh_of(e);
  const float sech_squared = fmaf(-tanh, tanh, 1);
  const float inner_slope =
      sech_squared == 0 ? 0 : root_two_over_pi * fmaf(3 * 0.044715F * e, e, 1);
  return t * 0.5F * fmaf(e * inner_slope, sech_squared, 1 + tanh);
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
    float t = a_.alpha == 0 ? 0 : a_.alpha * a_scale * at(a_.b_scale, 1) * sum;
    if (a_.beta != 0 || !hooks_.does(Hook::skip_unused_c))
      t += a_.beta * at(a_.c, 0) * at(a_.c_scale, 1);
    const float bias = at(a_.bias, 0);
    t += parts > 1 ? hooks_.value(Hook::shared_tile_bias, bias) : bias;

    const bool gradient = a_.activation >= Activation::drelu;
    const bool uses_e = a_.e && hooks_.does(Hook::aux);
    const float u = activate(a_.activation, t, gradient && uses_e ? at(a_.e, 0) : 0, a_.drops_nan);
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
