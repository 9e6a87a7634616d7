// An fp64 value with a rigorous bound on its own error: the true value lies within `radius`.
// Exact operations keep a radius of zero. A non-finite value with radius 0 is certain, and an
// infinite radius means that fp64 has lost track of the value.
#pragma once

#include <cmath>

#include "oracle/numbers/format.hpp"

namespace ulpwise {

constexpr double fp64_roundoff = 0x1p-53;
// Covers whatever a handful of operations can lose to underflow.
constexpr double fp64_underflow = 0x1p-1060;

struct Bounded {
  double value = 0;
  double radius = 0;

  bool is_exact_zero() const { return value == 0 && radius == 0; }
  // With room for the roundings made in computing the radius itself.
  double safe_radius() const { return radius * (1 + 0x1p-20); }
};

inline Bounded non_finite_result(double value, Bounded left, Bounded right) {
  const bool overflowed = std::isfinite(left.value) && std::isfinite(right.value);
  const auto sign_unknown = [](Bounded x) {
    return x.radius > 0 && !(x.radius < std::abs(x.value));
  };
  return {value, overflowed || sign_unknown(left) || sign_unknown(right) ? infinity : 0};
}

inline Bounded operator+(Bounded left, Bounded right) {
  const double sum = left.value + right.value;
  if (!std::isfinite(sum)) return non_finite_result(sum, left, right);
  // Knuth's two-sum gives the rounding error exactly.
  const double right_part = sum - left.value;
  const double error = (left.value - (sum - right_part)) + (right.value - right_part);
  return {sum, left.radius + right.radius + std::abs(error)};
}

inline Bounded operator*(Bounded left, Bounded right) {
  if (right.value == 1 && right.radius == 0) return left;
  const double product = left.value * right.value;
  if (!std::isfinite(product)) return non_finite_result(product, left, right);
  if (left.is_exact_zero() || right.is_exact_zero()) return {};
  if (std::isinf(left.radius + right.radius)) return {product, infinity};
  const double carried = std::abs(left.value) * right.radius + std::abs(right.value) * left.radius +
                         left.radius * right.radius;
  const double error = std::abs(std::fma(left.value, right.value, -product));
  return {product, carried + error + (std::abs(product) < 0x1p-960 ? fp64_underflow : 0)};
}

// A result that is off by at most `roundings` unit roundoffs. Each libm call is counted as 8.
inline Bounded with_roundings(double value, double roundings) {
  return {value, (value == 0 ? 0 : std::abs(value) * roundings * fp64_roundoff) + fp64_underflow};
}

// The largest power of two that divides `value`: infinity for 0, and 0 if it is not finite.
ULPWISE_SHARED inline double lowest_bit(double value) {
  const double magnitude = std::abs(value);
  const auto bits = std::bit_cast<std::uint64_t>(magnitude);
  const double rest = (bits << 12) == 0 ? 0 : std::bit_cast<double>(bits & (bits - 1));
  const double lowest = magnitude < infinity ? magnitude - rest : 0;
  return value == 0 ? infinity : lowest;
}

}  // namespace ulpwise
