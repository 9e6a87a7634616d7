// Loads and stores for the types that only a GEMM has: integers, fp6, fp4 and e8m0.
#pragma once

#include "kernels/tensors/memory.hpp"

namespace ulpwise::device {

constexpr bool is_integer(Type type) {
  return type == Type::int8 || type == Type::uint8 || type == Type::int4 || type == Type::uint4 ||
         type == Type::int32;
}

// fp6 and fp4 have no NaN and no infinity, and their sign is the bit above the largest code.
constexpr bool is_tiny(Type type) {
  return type == Type::e2m3 || type == Type::e3m2 || type == Type::e2m1;
}
constexpr SmallFormat tiny_format(Type type) {
  if (type == Type::e2m1) return {1, 1, 0x7, false, false};
  return {type == Type::e2m3 ? 3 : 2, type == Type::e2m3 ? 1 : 3, 0x1f, false, false};
}

// What device::load takes.
constexpr bool is_usual(Type type) {
  return !is_integer(type) && !is_tiny(type) && type != Type::e8m0;
}

constexpr Index highest_integer(Type type) {
  switch (type) {
    case Type::int4: return 7;
    case Type::uint4: return 15;
    case Type::int8: return 127;
    case Type::uint8: return 255;
    default: return 0x7fffffff;
  }
}
constexpr Index lowest_integer(Type type) {
  return type == Type::uint4 || type == Type::uint8 ? 0 : -highest_integer(type) - 1;
}

ULPWISE_DEVICE float largest_of(Type type) {
  if (is_integer(type)) return static_cast<float>(highest_integer(type));
  return is_tiny(type) ? magnitude_of(tiny_format(type).largest_code, tiny_format(type))
                       : largest_finite(type);
}

ULPWISE_DEVICE int load_integer(const View& view, Index offset) {
  if (view.type == Type::int32) return element<std::int32_t>(view, offset);
  const int highest = highest_integer(view.type), lowest = lowest_integer(view.type);
  const int code = element<std::uint8_t>(view, offset) & (highest - lowest);
  return code > highest ? code + 2 * lowest : code;
}

// It saturates.
ULPWISE_DEVICE void store_integer(const View& view, Index offset, Index value) {
  const Index highest = highest_integer(view.type), lowest = lowest_integer(view.type);
  value = value < lowest ? lowest : value > highest ? highest : value;
  if (view.type == Type::int32) {
    element<std::int32_t>(view, offset) = value;
  } else {
    element<std::uint8_t>(view, offset) = value & (highest - lowest);
  }
}

// These two are out of line, or every use would hold a copy of each type's conversion.
ULPWISE_OUT_OF_LINE float load_element(void* data, Type type, Index offset) {
  const View view{data, type};
  if (is_usual(type)) return load(view, offset);
  if (is_integer(type)) return static_cast<float>(load_integer(view, offset));
  const unsigned code = element<std::uint8_t>(view, offset);
  if (type == Type::e8m0)
    return code == 0xff ? NAN : same_bits<float>(code == 0 ? 1U << 22 : code << 23);
  const SmallFormat format = tiny_format(type);
  const float magnitude = magnitude_of(code & format.largest_code, format);
  return (code & (format.largest_code + 1)) != 0 ? -magnitude : magnitude;
}

// An e8m0 must be given one of its powers of two.
ULPWISE_OUT_OF_LINE void store_element(void* data, Type type, Index offset, float value) {
  const View view{data, type};
  if (is_usual(type)) {
    store(view, offset, value);
  } else if (is_integer(type)) {
    const float within = value != value ? 0 : fminf(fmaxf(value, -0x1p32F), 0x1p32F);
    store_integer(view, offset, static_cast<Index>(rintf(within)));
  } else if (type == Type::e8m0) {
    element<std::uint8_t>(view, offset) = same_bits<unsigned>(value) >> 23;
  } else {
    const SmallFormat format = tiny_format(type);
    element<std::uint8_t>(view, offset) = code_of(fminf(fabsf(value), largest_of(type)), format) |
                                          (value < 0 ? format.largest_code + 1 : 0);
  }
}

ULPWISE_DEVICE float element_or(float absent, const View& view, Index offset) {
  return view ? load_element(view.data, view.type, offset) : absent;
}

ULPWISE_DEVICE void put_element(const View& view, Index offset, float value, bool saturates) {
  if (saturates && !is_integer(view.type) && fabsf(value) > largest_of(view.type))
    value = copysignf(largest_of(view.type), value);
  store_element(view.data, view.type, offset, value);
}

}  // namespace ulpwise::device
