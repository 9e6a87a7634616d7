// One description serves every floating-point format. Limits, codes and rounding follow from it.
#pragma once

#include <ulpwise/type.hpp>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace ulpwise {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

enum class Specials {
  ieee,             // The top exponent holds infinities and NaNs.
  nan_at_top,       // No infinity; all ones is NaN.
  nan_for_minus_0,  // No infinity and no -0, whose code is NaN.
  none,
};

constexpr double power_of_two(int exponent) {
  double result = 1;
  for (; exponent > 0; --exponent) result *= 2;
  for (; exponent < 0; ++exponent) result /= 2;
  return result;
}

// The greatest power of two that is not above a normal |value|.
inline double binade(double value) {
  constexpr std::uint64_t exponent_field = std::uint64_t{0x7ff} << 52;
  return std::bit_cast<double>(std::bit_cast<std::uint64_t>(value) & exponent_field);
}

struct Format {
  int exponent_bits;
  int fraction_bits;
  int bias;
  Specials specials;
  int padding_bits = 0;  // Zero bits stored below the fraction.

  // e8m0 is a bare exponent: it has no sign, no zero and no subnormals.
  bool exponent_only = fraction_bits == 0;
  int min_exponent = exponent_only ? -bias : 1 - bias;
  double unit_roundoff = power_of_two(-fraction_bits - 1);
  double min_normal = power_of_two(min_exponent);
  double min_positive = power_of_two(min_exponent - fraction_bits);
  double max_finite = largest();

  int bits() const { return exponent_bits + fraction_bits + (exponent_only ? 0 : 1); }

  // The spacing of values at and just above |value|.
  double ulp(double value) const {
    return binade(std::clamp(std::abs(value), min_normal, max_finite)) * (2 * unit_roundoff);
  }

  double round(double value, Conversion conversion = {}) const;

 private:
  constexpr double largest() const {
    const int top = (1 << exponent_bits) - 1 - bias;
    const double ulp_of_one = power_of_two(-fraction_bits);
    if (specials == Specials::ieee || exponent_only)
      return (2 - ulp_of_one) * power_of_two(top - 1);
    return (2 - (specials == Specials::nan_at_top ? 2 : 1) * ulp_of_one) * power_of_two(top);
  }
};

// Requires is_floating(type).
const Format& format_of(Type type);

}  // namespace ulpwise
