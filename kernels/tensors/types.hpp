// The device's conversions, by the names of the types.
#pragma once

#include <ulpwise/type.hpp>

#include "device/numbers.hpp"

namespace ulpwise::device {

template <typename T>
constexpr Type type_of = Type::fp32;
template <>
inline constexpr Type type_of<Fp16> = Type::fp16;
template <>
inline constexpr Type type_of<Bf16> = Type::bf16;

constexpr SmallFormat small_format(Type type) {
  switch (type) {
    case Type::e4m3: return {3, 7, 0x7e, false, false};
    case Type::e5m2: return {2, 15, 0x7b, true, false};
    case Type::e4m3fnuz: return {3, 8, 0x7f, false, true};
    case Type::e5m2fnuz: return {2, 16, 0x7f, false, true};
    default: return fp16_format();
  }
}

ULPWISE_OUT_OF_LINE float widen_fp8(std::uint8_t code, Type type) {
  const SmallFormat format = small_format(type);
  if (format.unsigned_zero && code == 0x80) return NAN;
  const float magnitude = magnitude_of(code & 0x7f, format);
  return (code & 0x80) != 0 ? -magnitude : magnitude;
}

ULPWISE_OUT_OF_LINE std::uint8_t narrow_fp8(float x, Type type) {
  const SmallFormat format = small_format(type);
  if (x != x) return format.unsigned_zero ? 0x80 : 0x7f;
  const unsigned code = code_of(fabsf(x), format);
  if (format.unsigned_zero && code == 0) return 0;
  return code | (same_bits<unsigned>(x) >> 24 & 0x80);
}

ULPWISE_DEVICE float largest_finite(Type type) {
  if (type == Type::fp32) return std::numeric_limits<float>::max();
  if (type == Type::bf16) return widen(Bf16{0x7f7f});
  return magnitude_of(small_format(type).largest_code, small_format(type));
}

}  // namespace ulpwise::device
