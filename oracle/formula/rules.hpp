// Each elementwise primitive's error rule, written once. A rule gives:
//
//   value       the function, in fp64; the CPU takes exponentials from write_exponentials()
//   slopes      its derivative by each operand
//   remainder   a bound on what the slopes miss when the operands move by up to `r`
//   in_fp64     a bound on the error of `value` itself
//   residual    that error, to within `residual_error` of its bound
//   own         a bound on a sound kernel's error in this step, given exact operands
//
// The first three serve both the reference and the budget. Kernels' accuracies are those that the
// CUDA programming guide documents for the fast forms; AMD documents 1 ulp for its own. An ulp is
// at most 2 u.
#pragma once

#include <numbers>

#include "device/vectorised.hpp"
#include "oracle/formula/functions.hpp"
#include "oracle/numbers/bounded.hpp"

namespace ulpwise::engine::rules {

struct Point {
  double a, b, c, y;  // The operands and the result.
};
struct Each {
  double a = 0, b = 0, c = 0;
};

// What a kernel computes in.
struct Unit {
  double u;
  bool hardware_tanh;
};

constexpr double libm_roundings = 8;
// Most functions' residuals come from long double, which has at least 11 more bits.
#if !defined(__HIP_DEVICE_COMPILE__)
static_assert(std::numeric_limits<long double>::digits >= 64);
#endif
constexpr double residual_error = 0x1p-11;
inline long double wide(double x) { return x; }
inline double beyond(long double closer, double y) { return static_cast<double>(closer - y); }
// Stands for whatever fp64 loses to underflow, and keeps the arithmetic on radii normal.
constexpr double lost = 0x1p-1000;

ULPWISE_SHARED inline bool is_finite(double x) { return std::abs(x) < infinity; }
inline double are_finite(double x, double y) { return x * 0 + y * 0 == 0 ? 1 : 0; }
inline double of_libm(double y) { return libm_roundings * fp64_roundoff * std::abs(y); }

// A power of two that is at least exp(x). Unlike std::exp, it vectorises.
inline double above_exp(double x) {
  constexpr double to_integer = 0x1.8p52;
  const double shifted = (x > -690 ? x : -690) * std::numbers::log2e + 1 + to_integer;
  const auto power = std::bit_cast<double>((std::bit_cast<std::uint64_t>(shifted) + 1023) << 52);
  return x < 700 ? power : infinity;
}

// What a kernel's step does with a result that its type holds, or that is below the normal range.
enum class Rounds {
  never,
  correctly,      // It is then exact; and underflow is gradual, unless the contract flushes.
  approximately,  // It still errs; and hardware may flush, under any contract.
};

struct Exact {
  // Whether the slope holds 1 - y, and so errs as much as y does.
  static constexpr bool slope_cancels = false;
  static constexpr Rounds rounds = Rounds::never;
  static double remainder(Point /*p*/, Each /*r*/) { return 0; }
  static double in_fp64(Point /*p*/) { return 0; }
  static double residual(Point /*p*/) { return 0; }
  ULPWISE_SHARED static double own(Point /*p*/, Unit /*unit*/) { return 0; }
  // Whether every kernel is exact here, given these very operands.
  ULPWISE_SHARED static bool is_exact_point(Point /*p*/) { return false; }
  // Positive if a result that is not finite might be wrong: it overflowed, or it hangs on a
  // doubtful sign. An operand that is certainly NaN settles it.
  static double doubt(Point p, Each r) {
    const auto of_sign = [](double x, double by) { return by < std::abs(x) ? 0 : by; };
    const auto unless_certain_nan = [](double x, double by) { return x == x ? 1 : by; };
    return influence(influence(unless_certain_nan(p.a, r.a), unless_certain_nan(p.b, r.b)),
                     are_finite(p.a, p.b) + of_sign(p.a, r.a) + of_sign(p.b, r.b));
  }
};

struct Rounded : Exact {
  static constexpr Rounds rounds = Rounds::correctly;
  ULPWISE_SHARED static double own(Point p, Unit unit) { return unit.u * std::abs(p.y); }
};

struct Approximated : Exact {
  static constexpr Rounds rounds = Rounds::approximately;
  static double in_fp64(Point p) { return of_libm(p.y); }
};

struct Copy : Exact {
  ULPWISE_SHARED static double value(Point p) { return p.a; }
  ULPWISE_SHARED static Each slopes(Point /*p*/) { return {1}; }
  static double doubt(Point /*p*/, Each r) { return r.a; }
};

// deviate() gives it the held type in place of the compute type.
struct Hold : Copy {
  static constexpr Rounds rounds = Rounds::correctly;
  ULPWISE_SHARED static double own(Point p, Unit unit) { return Rounded::own(p, unit); }
};

struct OffBy : Copy {
  ULPWISE_SHARED static double own(Point p, Unit unit) { return unit.u * std::abs(p.b); }
};

struct Loose : Copy {
  ULPWISE_SHARED static Each slopes(Point /*p*/) { return {1, 1}; }
  ULPWISE_SHARED static double own(Point p, Unit /*unit*/) { return std::abs(p.b); }
};

struct Negate : Copy {
  ULPWISE_SHARED static double value(Point p) { return -p.a; }
  ULPWISE_SHARED static Each slopes(Point /*p*/) { return {-1}; }
};

// A staircase: flat, until the operand's error reaches a step.
struct Round : Exact {
  const Format& format;
  ULPWISE_SHARED double value(Point p) const { return format.round(p.a); }
  ULPWISE_SHARED static Each slopes(Point /*p*/) { return {}; }
  double remainder(Point p, Each r) const {
    const double by = r.a + 2 * fp64_roundoff * std::abs(p.a);
    return std::max(format.round(p.a + by) - p.y, p.y - format.round(p.a - by));
  }
  static double doubt(Point /*p*/, Each r) { return r.a; }
};

template <int sign>
struct Add : Rounded {
  ULPWISE_SHARED static double value(Point p) { return p.a + sign * p.b; }
  ULPWISE_SHARED static Each slopes(Point /*p*/) { return {1, sign}; }
  // Knuth's two-sum.
  static double residual(Point p) {
    const double b_part = p.y - p.a;
    return (p.a - (p.y - b_part)) + (sign * p.b - b_part);
  }
  static double in_fp64(Point p) { return std::abs(residual(p)); }
  static double doubt(Point p, Each r) { return are_finite(p.a, p.b) + (1 - are_finite(r.a, r.b)); }
};

struct Multiply : Rounded {
  ULPWISE_SHARED static double value(Point p) { return p.a * p.b; }
  ULPWISE_SHARED static Each slopes(Point p) { return {p.b, p.a}; }
  static double remainder(Point /*p*/, Each r) { return influence(r.a, r.b); }
  static double in_fp64(Point p) {
    const bool may_underflow = (std::abs(p.y) < 0x1p-960) & (p.a != 0) & (p.b != 0);
    return may_underflow ? lost : std::abs(residual(p));
  }
  static double residual(Point p) { return std::fma(p.a, p.b, -p.y); }
};

// Fast division is good to 2 ulps. A product with a rounded reciprocal is no worse.
struct Divide : Approximated {
  ULPWISE_SHARED static double value(Point p) { return p.a / p.b; }
  static double residual(Point p) { return std::fma(-p.y, p.b, p.a) / p.b; }
  ULPWISE_SHARED static Each slopes(Point p) { return {1 / p.b, -p.y / p.b}; }
  // With q = r.b / |b|, the whole change is the first-order one over 1 - q.
  static double remainder(Point p, Each r) {
    const double q = r.b / std::abs(p.b);
    return q < 1 ? influence(r.a / std::abs(p.b) + std::abs(p.y) * q, q / (1 - q)) : infinity;
  }
  static double in_fp64(Point p) {
    const bool may_underflow = (std::abs(p.y) < 0x1p-960) | (std::abs(p.a) < 0x1p-960);
    const double error = may_underflow ? lost : std::abs(residual(p));
    return ((p.a == 0) | !is_finite(p.b)) ? 0 : error + (may_underflow ? of_libm(p.y) : 0);
  }
  // A power of two has an exact reciprocal, so a tie of a quantiser's exact values stays one.
  ULPWISE_SHARED static double own(Point p, Unit unit) {
    const bool is_exact =
        (std::abs(p.b) == binade(p.b)) & (lowest_bit(p.y) > unit.u * std::abs(p.y));
    return is_exact ? 0 : 4 * unit.u * std::abs(p.y);
  }
};

// 2 ulps, as x rsqrt(x).
struct Sqrt : Approximated {
  ULPWISE_SHARED static double value(Point p) { return std::sqrt(p.a); }
  static double residual(Point p) { return beyond(std::sqrt(wide(p.a)), p.y); }
  ULPWISE_SHARED static Each slopes(Point p) { return {p.y > 0 ? 0.5 / p.y : 0}; }
  static double remainder(Point p, Each r) {
    const double q = r.a / p.a;
    return q < 1 ? p.y * q * q / 2 : p.y > 0 ? p.y * q : std::sqrt(r.a);
  }
  static double in_fp64(Point p) {
    return ((std::fma(p.y, p.y, -p.a) == 0) & ((p.a == 0) | (p.a > 0x1p-900))) ? 0 : of_libm(p.y);
  }
  ULPWISE_SHARED static double own(Point p, Unit unit) { return 4 * unit.u * p.y; }
};

// 2 ulps from the instruction; 3 as a fast root and a fast division.
struct Rsqrt : Approximated {
  ULPWISE_SHARED static double value(Point p) { return 1 / std::sqrt(p.a); }
  static double residual(Point p) { return beyond(1 / std::sqrt(wide(p.a)), p.y); }
  ULPWISE_SHARED static Each slopes(Point p) { return {-0.5 * p.y / p.a}; }
  // Taylor's, with the second derivative taken at the near end.
  static double remainder(Point p, Each r) {
    const double q = r.a / p.a, left = 1 - q;
    return q < 1 ? 0.375 * p.y * q * q / (left * left * left) : infinity;
  }
  ULPWISE_SHARED static double own(Point p, Unit unit) { return 6 * unit.u * p.y; }
};

struct Maximum : Exact {
  ULPWISE_SHARED static double value(Point p) { return ((p.a > p.b) | (p.a != p.a)) ? p.a : p.b; }
  ULPWISE_SHARED static Each slopes(Point p) { return {p.a > p.b ? 1. : 0., p.a > p.b ? 0. : 1.}; }
  // By how much the smaller may overtake.
  static double remainder(Point p, Each r) {
    const double overlap = r.a + r.b - std::abs(p.a - p.b);
    return overlap < 0 ? 0 : overlap;
  }
  static double doubt(Point /*p*/, Each r) { return 1 - are_finite(r.a, r.b); }
};

template <bool is_less>
struct Compare : Exact {
  ULPWISE_SHARED static double value(Point p) { return (is_less ? p.a < p.b : p.a == p.b) ? 1 : 0; }
  ULPWISE_SHARED static Each slopes(Point /*p*/) { return {}; }
  static double remainder(Point p, Each r) {
    return ((std::abs(p.a - p.b) <= 1.01 * (r.a + r.b)) | !is_finite(r.a + r.b)) ? 1 : 0;
  }
};

struct Where : Exact {
  ULPWISE_SHARED static double value(Point p) { return p.a != 0 ? p.b : p.c; }
  ULPWISE_SHARED static Each slopes(Point p) { return {0, p.a != 0 ? 1. : 0., p.a != 0 ? 0. : 1.}; }
  static double remainder(Point p, Each r) { return r.a > 0 ? std::abs(p.b - p.c) + r.b + r.c : 0; }
  static double doubt(Point p, Each r) { return r.a + (p.a != 0 ? r.b : r.c); }
};

struct Quotient : Exact {
  ULPWISE_SHARED static double value(Point p) { return std::floor(p.a / p.b); }
  ULPWISE_SHARED static Each slopes(Point /*p*/) { return {}; }
};

// A staircase, as Round is.
template <bool is_floor>
struct ToInteger : Exact {
  ULPWISE_SHARED static double step(double x) {
    return is_floor ? std::floor(x) : std::nearbyint(x);
  }
  ULPWISE_SHARED static double value(Point p) { return step(p.a); }
  ULPWISE_SHARED static Each slopes(Point /*p*/) { return {}; }
  static double remainder(Point p, Each r) {
    const double by = r.a + 2 * fp64_roundoff * std::abs(p.a);
    return std::max(step(p.a + by) - p.y, p.y - step(p.a - by));
  }
  static double doubt(Point /*p*/, Each r) { return r.a; }
};

}  // namespace ulpwise::engine::rules
