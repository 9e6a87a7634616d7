// One description serves every format. Limits, codes and rounding follow from it.
#pragma once

#include <ulpwise/type.hpp>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "device/shared.hpp"

namespace ulpwise {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

enum class Specials {
  ieee,             // The top exponent holds infinities and NaNs.
  nan_at_top,       // No infinity; all ones is NaN.
  nan_for_minus_0,  // No infinity and no -0, whose code is NaN.
  none,
};

// To the judge, an integer type is a format of one binade and its subnormals, whose spacing is 1.
enum class Integers { no, with_sign, without_sign };

constexpr double power_of_two(int exponent) {
  double result = 1;
  for (; exponent > 0; --exponent) result *= 2;
  for (; exponent < 0; ++exponent) result /= 2;
  return result;
}

// The greatest power of two that is not above a normal |value|.
ULPWISE_SHARED inline double binade(double value) {
  constexpr std::uint64_t exponent_field = std::uint64_t{0x7ff} << 52;
  return std::bit_cast<double>(std::bit_cast<std::uint64_t>(value) & exponent_field);
}

struct Format {
  int exponent_bits;
  int fraction_bits;
  int bias;
  Specials specials;
  int padding_bits = 0;  // Zero bits stored below the fraction.
  Integers integers = Integers::no;

  // e8m0 is a bare exponent: it has no sign, no zero and no subnormals.
  bool exponent_only = fraction_bits == 0;
  int min_exponent = exponent_only ? -bias : 1 - bias;
  double unit_roundoff = power_of_two(-fraction_bits - 1);
  double min_normal = power_of_two(min_exponent);
  double min_positive = power_of_two(min_exponent - fraction_bits);
  double max_finite = largest();

  ULPWISE_SHARED bool is_integer() const { return integers != Integers::no; }
  ULPWISE_SHARED bool has_sign() const {
    return !exponent_only && integers != Integers::without_sign;
  }
  int bits() const { return exponent_bits + fraction_bits + (has_sign() ? 1 : 0); }
  ULPWISE_SHARED double lowest() const {
    return !has_sign() ? 0 : is_integer() ? -max_finite - 1 : -max_finite;
  }

  // The spacing of values at and just above |value|.
  ULPWISE_SHARED double ulp(double value) const {
    return binade(std::clamp(std::abs(value), min_normal, max_finite)) * (2 * unit_roundoff);
  }

  // To an integer type it always saturates, and NaN gives 0.
  ULPWISE_SHARED double round(double value, Conversion conversion = {}) const {
    if (conversion.rounding == Rounding::nearest_even && std::abs(value) <= max_finite &&
        fraction_bits < 32 && !exponent_only && !is_integer()) {
      // The sum's own spacing is this format's at `value`.
      const double shift = 0x1.8p52 * ulp(value);
      if (const double rounded = (value + shift) - shift; rounded != 0) return rounded;
    }
    return round_any(value, conversion);
  }

 private:
  ULPWISE_SHARED double round_any(double value, Conversion conversion) const {
    const bool truncate = conversion.rounding == Rounding::toward_zero;
    if (is_integer()) {
      const double whole = truncate ? std::trunc(value) : std::rint(value);
      return std::isnan(value) || whole == 0 ? 0 : std::clamp(whole, lowest(), max_finite);
    }
    // A format with no NaN takes its largest value instead, as CUDA and ONNX do.
    if (std::isnan(value)) return specials == Specials::none ? max_finite : not_a_number;
    if (exponent_only && value <= 0) return not_a_number;
    if (exponent_only && value < min_normal) return min_normal;

    // Scaling by a power of two is exact, so this is the only rounding.
    const double step = ulp(value);
    const double rounded = (truncate ? std::trunc(value / step) : std::rint(value / step)) * step;
    if (rounded == 0 && specials == Specials::nan_for_minus_0) return 0;
    if (std::abs(rounded) <= max_finite) return rounded;

    if (conversion.saturate || specials == Specials::none || (truncate && std::isfinite(value))) {
      return std::copysign(max_finite, value);
    }
    return specials == Specials::ieee ? std::copysign(infinity, value) : not_a_number;
  }

  constexpr double largest() const {
    const int top = (1 << exponent_bits) - 1 - bias;
    const double ulp_of_one = power_of_two(-fraction_bits);
    if (specials == Specials::ieee || exponent_only)
      return (2 - ulp_of_one) * power_of_two(top - 1);
    return (2 - (specials == Specials::nan_at_top ? 2 : 1) * ulp_of_one) * power_of_two(top);
  }
};

const Format& format_of(Type type);
inline bool is_integer(Type type) { return !is_floating(type) && type != Type::boolean; }

}  // namespace ulpwise
