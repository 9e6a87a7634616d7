// The rules of the primitives that work on bits, in the terms of rules.hpp. Each is a staircase.
#pragma once

#include "oracle/formula/rules.hpp"

namespace ulpwise::engine::rules {

// Anything else comes only from a cast that is undefined.
ULPWISE_SHARED inline std::int64_t as_integer(double x) {
  return std::abs(x) < 0x1p62 ? static_cast<std::int64_t>(x) : 0;
}

// An integer moves by whole steps. Its reach may be an estimate, and so a little short of one.
inline double whole_steps(double reach) { return std::floor(reach + 0.75); }

// Codes are in the order of their numbers' sizes, on either side of zero.
struct Code : Exact {
  Type type;
  double of(double x) const { return static_cast<double>(encode(type, x)); }
  double value(Point p) const { return of(p.a); }
  ULPWISE_SHARED static Each slopes(Point /*p*/) { return {}; }
  double remainder(Point p, Each r) const {
    if (!is_finite(p.a)) return 0;
    const double by = r.a + 2 * fp64_roundoff * std::abs(p.a);
    const double ends = std::max(std::abs(of(p.a + by) - p.y), std::abs(of(p.a - by) - p.y));
    return by < std::abs(p.a) ? ends : std::max(ends, p.y);
  }
};

struct Decoded : Exact {
  Type type;
  double of(double code) const {
    return decode(type, static_cast<std::uint64_t>(as_integer(code)));
  }
  double value(Point p) const { return of(p.a); }
  ULPWISE_SHARED static Each slopes(Point /*p*/) { return {}; }
  double remainder(Point p, Each r) const {
    const double by = whole_steps(r.a), half = power_of_two(format_of(type).bits() - 1);
    const double low = p.a - by, high = p.a + by;
    if (std::floor(low / half) != std::floor(high / half) && format_of(type).has_sign())
      return infinity;
    return std::abs(of(high) - of(std::max(low, 0.0)));
  }
  static double doubt(Point /*p*/, Each r) { return r.a; }
};

struct BitAnd : Exact {
  ULPWISE_SHARED static double value(Point p) {
    return static_cast<double>(as_integer(p.a) & as_integer(p.b));
  }
  ULPWISE_SHARED static Each slopes(Point /*p*/) { return {}; }
  // The highest bit in which the ends of its range differ, and all those below.
  static std::uint64_t loose_bits(double x, double reach) {
    const double by = whole_steps(reach);
    const auto differ = static_cast<std::uint64_t>(as_integer(x - by) ^ as_integer(x + by));
    return differ == 0 ? 0 : ~std::uint64_t{0} >> std::countl_zero(differ);
  }
  // No more than its loose bits add up to. Nor does it leave the range of its operands.
  static double remainder(Point p, Each r) {
    const double sizes = std::abs(p.a) + std::abs(p.b) + r.a + r.b + 2;
    if (sizes > 0x1p61) return infinity;
    const std::uint64_t in_a = loose_bits(p.a, r.a), in_b = loose_bits(p.b, r.b);
    const std::uint64_t a = as_integer(p.a) | in_a, b = as_integer(p.b) | in_b;
    return std::min(static_cast<double>((in_a & b) | (in_b & a)), 2 * sizes);
  }
};

}  // namespace ulpwise::engine::rules
