// The functions that several kernels apply to single values, in fp32.
#pragma once

#include "device/device.hpp"
#include "kernels/hooks.hpp"

namespace ulpwise::device {

constexpr float root_two_over_pi = 0.797884560802865356F;
constexpr float gelu_cubic = 0.044715F;

template <typename Hooks>
ULPWISE_DEVICE float tanh_of(float x, const Hooks& hooks) {
  if (hooks.does(Hook::saturate_tanh)) return tanhf(x);
  const float less_one = expm1f(2 * x);
  return less_one / (less_one + 2);
}

ULPWISE_DEVICE float sigmoid(float x) { return fast_reciprocal(1 + fast_exp(-x)); }

ULPWISE_DEVICE float normal_cdf(float x) { return 0.5F + 0.5F * erff(x * 0.707106781186547524F); }

ULPWISE_DEVICE float gelu_tanh_argument(float x) {
  return root_two_over_pi * x * fmaf(gelu_cubic * x, x, 1);
}

template <typename Hooks>
ULPWISE_DEVICE float gelu_tanh(float x, const Hooks& hooks) {
  return 0.5F * x * (1 + tanh_of(gelu_tanh_argument(x), hooks));
}

ULPWISE_DEVICE float gelu_tanh_slope(float x) {
  const float tanh = tanhf(gelu_tanh_argument(x));
  const float sech_squared = fmaf(-tanh, tanh, 1);
  const float inner_slope =
      sech_squared == 0 ? 0 : root_two_over_pi * fmaf(3 * gelu_cubic * x, x, 1);
  return 0.5F * fmaf(x * inner_slope, sech_squared, 1 + tanh);
}

ULPWISE_DEVICE float gelu_erf_slope(float x) {
  return fmaf(0.5F * root_two_over_pi * x, fast_exp(-0.5F * x * x), normal_cdf(x));
}

}  // namespace ulpwise::device
