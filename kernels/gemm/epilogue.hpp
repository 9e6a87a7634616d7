// From a finished sum to the elements of D and E, in fp32 or else all in integers.
#pragma once

#include "kernels/activations.hpp"
#include "kernels/gemm/arguments.hpp"
#include "kernels/gemm/elements.hpp"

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
    if (a_.integer_epilogue) return finish_integer(same_bits<int>(sum), batch, row, column);
    if (a_.integer_sums) sum = static_cast<float>(same_bits<int>(sum));
    const auto at = [&](const View& view, float absent) {
      return element_or(absent, view, view.offset(batch, row, column));
    };
    const Index scale_row = hooks_.index(Hook::scale_index, row);
    const float a_scale = element_or(1, a_.a_scale, a_.a_scale.offset(batch, scale_row, column));
    const float factor = a_.alpha * at(a_.a.global_scale, 1) * at(a_.b.global_scale, 1) * a_scale *
                         at(a_.b_scale, 1);
    float t = a_.alpha == 0 ? 0 : factor * hooks_.value(Hook::finished_sum, sum);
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
    put_element(to, to.offset(batch, row, column), value, a_.saturates);
  }

  ULPWISE_DEVICE void finish_integer(Index sum, Index batch, Index row, Index column) const {
    Index t = static_cast<Index>(a_.alpha) * sum;
    if (a_.beta != 0)
      t += static_cast<Index>(a_.beta) * load_integer(a_.c, a_.c.offset(batch, row, column));
    if (a_.bias) t += load_integer(a_.bias, a_.bias.offset(batch, row, column));
    if (a_.e) store_integer(a_.e, a_.e.offset(batch, row, column), t);
    store_integer(a_.d, a_.d.offset(batch, row, column),
                  a_.activation == Activation::relu && t < 0 ? 0 : t);
  }

  const GemmArguments& a_;
  const Hooks& hooks_;
};

}  // namespace ulpwise::device
