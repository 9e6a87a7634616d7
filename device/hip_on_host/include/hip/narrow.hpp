// The 16-bit types. Each operation is done in double, and rounded to nearest even.
#pragma once

#include "hip_vector_types.h"
#include "math.hpp"

namespace ulpwise::hip_on_host {

// `Tag` keeps apart two types of one format.
template <int fraction_bits, typename Tag = void>
struct Narrow {
  static constexpr int bias = (1 << (14 - fraction_bits)) - 1;
  static constexpr int infinity_code = (2 * bias + 1) << fraction_bits;

  std::uint16_t data;

  Narrow() = default;
  template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>>
  Narrow(T value) : data(code_of(static_cast<double>(value))) {}

  operator float() const {
    const int code = data & 0x7fff, field = std::max(code >> fraction_bits, 1);
    const auto steps = static_cast<float>(code - ((field - 1) << fraction_bits));
    const float magnitude = code < infinity_code    ? ldexpf(steps, field - bias - fraction_bits)
                            : code == infinity_code ? INFINITY
                                                    : NAN;
    return data >> 15 != 0 ? -magnitude : magnitude;
  }

  Narrow operator-() const { return bits_as<Narrow>(static_cast<std::uint16_t>(data ^ 0x8000)); }

 private:
  static std::uint16_t code_of(double x) {
    if (x != x) return 0x7fff;
    const int exponent = std::clamp(ilogb(x), 1 - bias, bias + 1);
    // A count of steps that rounds up to the next binade carries into the exponent's field.
    const double code = ((exponent + bias - 1) << fraction_bits) +
                        nearbyint(ldexp(fabs(x), fraction_bits - exponent));
    return static_cast<std::uint16_t>(fmin(code, infinity_code) + (signbit(x) ? 0x8000 : 0));
  }
};

template <typename T>
struct alignas(4) Pair {
  T x, y;
  Pair() = default;
  Pair(T low, T high) : x(low), y(high) {}
};

// With a float on one side, the arithmetic is float's.
#define ULPWISE_ARITHMETIC(op, name)                                                           \
  template <int bits, typename Tag>                                                            \
  Narrow<bits, Tag> operator op(Narrow<bits, Tag> a, Narrow<bits, Tag> b) {                    \
    return double{a} op double{b};                                                             \
  }                                                                                            \
  template <int bits, typename Tag>                                                            \
  Narrow<bits, Tag>& operator op##=(Narrow<bits, Tag>& a, std::decay_t<Narrow<bits, Tag>> b) { \
    return a = a op b;                                                                         \
  }                                                                                            \
  template <typename T>                                                                        \
  Pair<T> operator op(Pair<T> a, Pair<T> b) {                                                  \
    return {a.x op b.x, a.y op b.y};                                                           \
  }                                                                                            \
  template <typename T>                                                                        \
  Pair<T>& operator op##=(Pair<T>& a, Pair<T> b) {                                             \
    return a = a op b;                                                                         \
  }                                                                                            \
  template <int bits>                                                                          \
  Narrow<bits> name(Narrow<bits> a, Narrow<bits> b) {                                          \
    return a op b;                                                                             \
  }                                                                                            \
  template <typename T>                                                                        \
  Pair<T> name##2(Pair<T> a, Pair<T> b) {                                                      \
    return a op b;                                                                             \
  }
ULPWISE_ARITHMETIC(+, __hadd)
ULPWISE_ARITHMETIC(-, __hsub)
ULPWISE_ARITHMETIC(*, __hmul)
ULPWISE_ARITHMETIC(/, __hdiv)
#undef ULPWISE_ARITHMETIC

#define ULPWISE_OF_ONE(name, result)  \
  template <int bits>                 \
  Narrow<bits> name(Narrow<bits> a) { \
    return result(double{a});         \
  }
ULPWISE_OF_ONE(__hneg, -)
ULPWISE_OF_ONE(__habs, fabs)
ULPWISE_OF_ONE(hexp, exp)
ULPWISE_OF_ONE(hexp2, exp2)
ULPWISE_OF_ONE(hlog, log)
ULPWISE_OF_ONE(hsqrt, sqrt)
ULPWISE_OF_ONE(hrsqrt, rsqrt)
ULPWISE_OF_ONE(hrcp, 1 /)
#undef ULPWISE_OF_ONE

#define ULPWISE_OF_TWO(Result, name, result)    \
  template <int bits>                           \
  Result name(Narrow<bits> a, Narrow<bits> b) { \
    return result;                              \
  }
ULPWISE_OF_TWO(Narrow<bits>, __hmax, fmaxf(a, b))
ULPWISE_OF_TWO(Narrow<bits>, __hmin, fminf(a, b))
ULPWISE_OF_TWO(bool, __heq, a == b)
ULPWISE_OF_TWO(bool, __hlt, a < b)
ULPWISE_OF_TWO(bool, __hle, a <= b)
ULPWISE_OF_TWO(bool, __hgt, a > b)
ULPWISE_OF_TWO(bool, __hge, a >= b)
#undef ULPWISE_OF_TWO

template <int bits>
Narrow<bits> __hfma(Narrow<bits> a, Narrow<bits> b, Narrow<bits> c) {
  return double{a} * double{b} + double{c};
}
template <typename T>
Pair<T> __hfma2(Pair<T> a, Pair<T> b, Pair<T> c) {
  return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)};
}
template <typename T>
float __low2float(Pair<T> pair) {
  return pair.x;
}
template <typename T>
float __high2float(Pair<T> pair) {
  return pair.y;
}

}  // namespace ulpwise::hip_on_host
