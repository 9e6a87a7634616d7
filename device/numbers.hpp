// Conversions between fp32 and the narrow types, rounding to nearest even. They are the chip's own
// where it has them, and owe nothing to the oracle's.
#pragma once

#include <cstdint>

#include "device/device.hpp"

namespace ulpwise::device {

struct Fp16 {
  std::uint16_t code;
};
struct Bf16 {
  std::uint16_t code;
};

template <typename To, typename From>
ULPWISE_DEVICE To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

// `exponent` is in [-126, 127].
ULPWISE_DEVICE float power_of_two(int exponent) { return same_bits<float>((exponent + 127) << 23); }

// A format narrower than fp32 in both fields. Its codes here are without the sign.
struct SmallFormat {
  int fraction_bits;
  int bias;
  unsigned largest_code;
  bool has_infinity;   // At the code after the largest.
  bool unsigned_zero;  // The code of -0 is the one NaN.
};

constexpr SmallFormat fp16_format() { return {10, 15, 0x7bff, true, false}; }

ULPWISE_DEVICE float magnitude_of(unsigned code, SmallFormat format) {
  const int bits = format.fraction_bits;
  if (code > format.largest_code) {
    return format.has_infinity && code == format.largest_code + 1 ? infinity : NAN;
  }
  if (code >> bits == 0) return static_cast<float>(code) * power_of_two(1 - format.bias - bits);
  return same_bits<float>((code << (23 - bits)) + ((127U - format.bias) << 23));
}

ULPWISE_DEVICE unsigned shift_to_nearest_even(unsigned bits, int places) {
  return (bits + (1U << (places - 1)) - 1 + (bits >> places & 1)) >> places;
}

// Overflow gives the code after the largest. `magnitude` is not NaN.
ULPWISE_DEVICE unsigned code_of(float magnitude, SmallFormat format) {
  const int bits = format.fraction_bits;
  if (magnitude < power_of_two(1 - format.bias)) {
    return static_cast<unsigned>(rintf(magnitude * power_of_two(format.bias - 1 + bits)));
  }
  const unsigned code = shift_to_nearest_even(same_bits<unsigned>(magnitude), 23 - bits) -
                        ((127U - format.bias) << bits);
  return code > format.largest_code ? format.largest_code + 1 : code;
}

ULPWISE_DEVICE float widen(float x) { return x; }

ULPWISE_DEVICE float widen(Bf16 x) { return same_bits<float>(static_cast<unsigned>(x.code) << 16); }

ULPWISE_DEVICE float widen(Fp16 x) {
#if defined(__CUDA_ARCH__)
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.code));
  return wide;
#elif defined(__HIP_DEVICE_COMPILE__)
  return same_bits<_Float16>(x);
#else
  const float magnitude = magnitude_of(x.code & 0x7fff, fp16_format());
  return same_bits<float>(same_bits<unsigned>(magnitude) | (x.code & 0x8000U) << 16);
#endif
}

template <typename T>
ULPWISE_DEVICE T narrow(float x) {
  return x;
}

template <>
ULPWISE_DEVICE Bf16 narrow(float x) {
  Bf16 narrowed;
#if defined(__CUDA_ARCH__)
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrowed.code) : "f"(x));
#else
  narrowed.code = x != x ? 0x7fff : shift_to_nearest_even(same_bits<unsigned>(x), 16);
#endif
#if !defined(__CUDACC__) && !defined(__HIP__)
  if (host::running.defect == host::DeviceDefect::truncating_conversion && x == x)
    narrowed.code = same_bits<unsigned>(x) >> 16;
#endif
  return narrowed;
}

template <>
ULPWISE_DEVICE Fp16 narrow(float x) {
  Fp16 narrowed;
#if defined(__CUDA_ARCH__)
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrowed.code) : "f"(x));
#elif defined(__HIP_DEVICE_COMPILE__)
  narrowed = same_bits<Fp16>(static_cast<_Float16>(x));
#else
  const unsigned sign = same_bits<unsigned>(x) >> 16 & 0x8000;
  narrowed.code = x != x ? 0x7fff : sign | code_of(fabsf(x), fp16_format());
#endif
  return narrowed;
}

}  // namespace ulpwise::device
