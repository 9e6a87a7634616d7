// Each elementwise primitive's error rule, written once. A rule gives:
//
//   value       the function, in fp64; exp and the sigmoid take theirs from write_exponentials()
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

#include "oracle/formula/functions.hpp"
#include "oracle/numbers/bounded.hpp"
#include "oracle/vectorised.hpp"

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
static_assert(std::numeric_limits<long double>::digits >= 64);
constexpr double residual_error = 0x1p-11;
inline long double wide(double x) { return x; }
inline double beyond(long double closer, double y) { return static_cast<double>(closer - y); }
// Stands for whatever fp64 loses to underflow, and keeps the arithmetic on radii normal.
constexpr double lost = 0x1p-1000;

inline bool is_finite(double x) { return std::abs(x) < infinity; }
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
  static double own(Point /*p*/, Unit /*unit*/) { return 0; }
  // Whether every kernel is exact here, given these very operands.
  static bool is_exact_point(Point /*p*/) { return false; }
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
  static double own(Point p, Unit unit) { return unit.u * std::abs(p.y); }
};

struct Approximated : Exact {
  static constexpr Rounds rounds = Rounds::approximately;
  static double in_fp64(Point p) { return of_libm(p.y); }
};

struct Copy : Exact {
  static double value(Point p) { return p.a; }
  static Each slopes(Point /*p*/) { return {1}; }
  static double doubt(Point /*p*/, Each r) { return r.a; }
};

// deviate() gives it the held type in place of the compute type.
struct Hold : Copy {
  static constexpr Rounds rounds = Rounds::correctly;
  static double own(Point p, Unit unit) { return Rounded::own(p, unit); }
};

struct OffBy : Copy {
  static double own(Point p, Unit unit) { return unit.u * std::abs(p.b); }
};

struct Loose : Copy {
  static Each slopes(Point /*p*/) { return {1, 1}; }
  static double own(Point p, Unit /*unit*/) { return std::abs(p.b); }
};

struct Negate : Copy {
  static double value(Point p) { return -p.a; }
  static Each slopes(Point /*p*/) { return {-1}; }
};

// A staircase: flat, until the operand's error reaches a step.
struct Round : Exact {
  const Format& format;
  double value(Point p) const { return format.round(p.a); }
  static Each slopes(Point /*p*/) { return {}; }
  double remainder(Point p, Each r) const {
    const double by = r.a + 2 * fp64_roundoff * std::abs(p.a);
    return std::max(format.round(p.a + by) - p.y, p.y - format.round(p.a - by));
  }
  static double doubt(Point /*p*/, Each r) { return r.a; }
};

template <int sign>
struct Add : Rounded {
  static double value(Point p) { return p.a + sign * p.b; }
  static Each slopes(Point /*p*/) { return {1, sign}; }
  // Knuth's two-sum.
  static double residual(Point p) {
    const double b_part = p.y - p.a;
    return (p.a - (p.y - b_part)) + (sign * p.b - b_part);
  }
  static double in_fp64(Point p) { return std::abs(residual(p)); }
  static double doubt(Point p, Each r) { return are_finite(p.a, p.b) + (1 - are_finite(r.a, r.b)); }
};

struct Multiply : Rounded {
  static double value(Point p) { return p.a * p.b; }
  static Each slopes(Point p) { return {p.b, p.a}; }
  static double remainder(Point /*p*/, Each r) { return influence(r.a, r.b); }
  static double in_fp64(Point p) {
    const bool may_underflow = (std::abs(p.y) < 0x1p-960) & (p.a != 0) & (p.b != 0);
    return may_underflow ? lost : std::abs(residual(p));
  }
  static double residual(Point p) { return std::fma(p.a, p.b, -p.y); }
};

// Fast division is good to 2 ulps. A product with a rounded reciprocal is no worse.
struct Divide : Approximated {
  static double value(Point p) { return p.a / p.b; }
  static double residual(Point p) { return std::fma(-p.y, p.b, p.a) / p.b; }
  static Each slopes(Point p) { return {1 / p.b, -p.y / p.b}; }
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
  static double own(Point p, Unit unit) {
    const bool is_exact =
        (std::abs(p.b) == binade(p.b)) & (lowest_bit(p.y) > unit.u * std::abs(p.y));
    return is_exact ? 0 : 4 * unit.u * std::abs(p.y);
  }
};

// 2 ulps, as x rsqrt(x).
struct Sqrt : Approximated {
  static double value(Point p) { return std::sqrt(p.a); }
  static double residual(Point p) { return beyond(std::sqrt(wide(p.a)), p.y); }
  static Each slopes(Point p) { return {p.y > 0 ? 0.5 / p.y : 0}; }
  static double remainder(Point p, Each r) {
    const double q = r.a / p.a;
    return q < 1 ? p.y * q * q / 2 : p.y > 0 ? p.y * q : std::sqrt(r.a);
  }
  static double in_fp64(Point p) {
    return ((std::fma(p.y, p.y, -p.a) == 0) & ((p.a == 0) | (p.a > 0x1p-900))) ? 0 : of_libm(p.y);
  }
  static double own(Point p, Unit unit) { return 4 * unit.u * p.y; }
};

// 2 ulps from the instruction; 3 as a fast root and a fast division.
struct Rsqrt : Approximated {
  static double value(Point p) { return 1 / std::sqrt(p.a); }
  static double residual(Point p) { return beyond(1 / std::sqrt(wide(p.a)), p.y); }
  static Each slopes(Point p) { return {-0.5 * p.y / p.a}; }
  // Taylor's, with the second derivative taken at the near end.
  static double remainder(Point p, Each r) {
    const double q = r.a / p.a, left = 1 - q;
    return q < 1 ? 0.375 * p.y * q * q / (left * left * left) : infinity;
  }
  static double own(Point p, Unit unit) { return 6 * unit.u * p.y; }
};

// Kernels take exp2(x log2 e). The constant and the product are each rounded, which moves the
// result by 2 u |x|, and exp2 is good to 2 ulps.
inline double exp_roundings(double x) { return 2 * std::abs(x) + 4; }

// exp(x) - y, in vectors. With x = k ln 2 + r + e, the series' first four terms cancel against
// y 2^-k exactly (Sterbenz), and the rest is under 2^-10 and errs by under 2^-61.
inline double residual_of_exp(double x, double y) {
  constexpr double to_integer = 0x1.8p52;
  const double shifted = x * std::numbers::log2e + to_integer, k = shifted - to_integer;
  const double first = x - k * 0x1.62e42feep-1, second = -k * 0x1.a39ef35793c76p-33;
  const double r = first + second, e = (first - r) + second;
  const double scale = std::bit_cast<double>((std::bit_cast<std::uint64_t>(shifted) + 1023) << 52);
  const double near = y / scale, square = r * r, cube = square * r, sixth = cube / 6;
  const double of_square = std::fma(r, r, -square);
  const double of_sixth =
      (std::fma(-sixth, 6, cube) + std::fma(square, r, -cube) + of_square * r) / 6;
  double tail = 1;
  ULPWISE_WHOLE_ROW
  for (int n = 16; n > 4; --n) tail = 1 + tail * r * (1. / n);
  const double cancelled = (((1 - near) + r) + square / 2) + sixth;
  const double rest =
      std::fma(square * square, tail / 24, cancelled) + (of_square / 2 + of_sixth + e * near);
  return x < -700 ? 0 : rest * scale;
}

struct Exp : Approximated {
  static bool is_exact_point(Point p) { return p.a == 0; }
  static double residual(Point p) { return residual_of_exp(p.a, p.y); }
  static Each slopes(Point p) { return {p.y}; }
  // exp(r) - 1 - r is under 0.72 r^2 up to r = 1.
  static double remainder(Point p, Each r) {
    return r.a < 1 ? 0.72 * p.y * r.a * r.a : above_exp(p.a + r.a);
  }
  static double in_fp64(Point p) {
    return ((p.a == 0) | !is_finite(p.a)) ? 0 : of_libm(p.y) + (p.y < lost ? lost : 0);
  }
  static double own(Point p, Unit unit) { return influence(unit.u * p.y, exp_roundings(p.a)); }
};

// 3 ulps; near 1, an absolute 2^-21.41, which is 6 u.
struct Log : Approximated {
  static bool is_exact_point(Point p) { return p.a == 1; }
  static double value(Point p) { return std::log(p.a); }
  static double residual(Point p) { return beyond(std::log(wide(p.a)), p.y); }
  static Each slopes(Point p) { return {1 / p.a}; }
  static double remainder(Point p, Each r) {
    const double q = r.a / p.a;
    return q < 1 ? q * q / (2 * (1 - q)) : infinity;
  }
  static double own(Point p, Unit unit) {
    return 6 * unit.u * (std::abs(p.y) > 1 ? std::abs(p.y) : 1);
  }
};

// These two are exact at powers of two, which is how a scale's exponent is taken and put back.
struct Exp2 : Approximated {
  static Point natural(Point p) { return {p.a * std::numbers::ln2, 0, 0, p.y}; }
  static bool is_exact(Point p) { return (std::abs(p.a) < 1000) & (p.a == std::floor(p.a)); }
  static double value(Point p) { return std::exp2(p.a); }
  static double residual(Point p) { return beyond(std::exp2(wide(p.a)), p.y); }
  static Each slopes(Point p) { return {p.y * std::numbers::ln2}; }
  static double remainder(Point p, Each r) { return Exp::remainder(natural(p), {0.7 * r.a}); }
  static double in_fp64(Point p) { return is_exact(p) ? 0 : Exp::in_fp64(p); }
  static double own(Point p, Unit unit) { return is_exact(p) ? 0 : Exp::own(natural(p), unit); }
};

struct Log2 : Approximated {
  static bool is_exact(Point p) { return p.a == binade(p.a); }
  static double value(Point p) { return std::log2(p.a); }
  static double residual(Point p) { return beyond(std::log2(wide(p.a)), p.y); }
  static Each slopes(Point p) { return {std::numbers::log2e / p.a}; }
  static double remainder(Point p, Each r) { return std::numbers::log2e * Log::remainder(p, r); }
  static double in_fp64(Point p) { return is_exact(p) ? 0 : of_libm(p.y); }
  // A natural logarithm and a product with a rounded constant.
  static double own(Point p, Unit unit) { return is_exact(p) ? 0 : 1.5 * Log::own(p, unit); }
};

// log1p and expm1 keep their digits near zero, which is what they are for. From 1/4 on a kernel may
// as well write them out, with one more rounding; below, it is held to that relative error.
inline double share_of_written_out(double x) { return std::abs(x) < 0.25 ? 4 * std::abs(x) : 1; }

struct Log1p : Approximated {
  static Point shifted(Point p) { return {1 + p.a, 0, 0, p.y}; }
  static double value(Point p) { return std::log1p(p.a); }
  static double residual(Point p) { return beyond(std::log1p(wide(p.a)), p.y); }
  static Each slopes(Point p) { return Log::slopes(shifted(p)); }
  static double remainder(Point p, Each r) { return Log::remainder(shifted(p), r); }
  static double own(Point p, Unit unit) {
    return Log::own(p, unit) * share_of_written_out(p.a) * 7 / 6;
  }
};

struct Expm1 : Approximated {
  static Point shifted(Point p) { return {p.a, 0, 0, std::exp(p.a)}; }
  static double value(Point p) { return std::expm1(p.a); }
  static double residual(Point p) { return beyond(std::expm1(wide(p.a)), p.y); }
  static Each slopes(Point p) { return Exp::slopes(shifted(p)); }
  static double remainder(Point p, Each r) { return Exp::remainder(shifted(p), r); }
  static double own(Point p, Unit unit) {
    return Exp::own(shifted(p), unit) * share_of_written_out(p.a) + 2 * unit.u * std::abs(p.y);
  }
};

// For a sigmoid at x. Its second derivative is under its first, which changes by a factor of
// exp(r) at most. Beyond r = 1: the sigmoid cannot move by more than its tail at the near end.
inline double sigmoid_remainder(double x, double slope, double r) {
  const double tail = above_exp(r - std::abs(x));
  return r < 1 ? 0.72 * slope * r * r : (tail < 1 ? tail : 1) + influence(slope, r);
}

// tanh x = 2 sigmoid(2 x) - 1.
struct Tanh : Approximated {
  static constexpr bool slope_cancels = true;
  static double value(Point p) { return std::tanh(p.a); }
  static double residual(Point p) { return beyond(std::tanh(wide(p.a)), p.y); }
  static Each slopes(Point p) { return {(1 - p.y) * (1 + p.y)}; }
  static double remainder(Point p, Each r) {
    return 2 * sigmoid_remainder(2 * p.a, slopes(p).a / 4, 2 * r.a);
  }
  static double in_fp64(Point p) { return is_finite(p.a) ? 2 * of_libm(p.y) : 0; }
  static double own(Point p, Unit unit) { return tanh_error(unit.u, unit.hardware_tanh, p.a); }
};

// As 1 / (1 + exp(-x)): exp's error times 1 - y, a sum and a division. Or as (1 + tanh(x/2)) / 2,
// whose error is absolute.
struct Sigmoid : Approximated {
  static constexpr bool slope_cancels = true;
  static double residual(Point p) { return beyond(1 / (1 + std::exp(wide(-p.a))), p.y); }
  static Each slopes(Point p) { return {p.y * (1 - p.y)}; }
  static double remainder(Point p, Each r) { return sigmoid_remainder(p.a, slopes(p).a, r.a); }
  static double in_fp64(Point p) {
    return ((p.a == 0) | !is_finite(p.a)) ? 0 : 2 * of_libm(p.y) + (p.y < lost ? lost : 0);
  }
  static double own(Point p, Unit unit) {
    return unit.u * (influence(slopes(p).a, exp_roundings(p.a)) + 5 * p.y) +
           tanh_error(unit.u, unit.hardware_tanh, p.a / 2) / 2;
  }
};

// Kernels form 1 - erf x, so the error is absolute: 2 ulps of erf from a library, and 8 from the
// short polynomials that fast GELUs use.
struct Erfc : Approximated {
  static double value(Point p) { return std::erfc(p.a); }
  static double residual(Point p) { return beyond(std::erfc(wide(p.a)), p.y); }
  static Each slopes(Point p) { return {-2 * std::numbers::inv_sqrtpi * std::exp(-p.a * p.a)}; }
  // The second derivative is under 2.26 |x| exp(-x^2), and so under 1.
  static double remainder(Point p, Each r) {
    const double near = std::abs(p.a) > r.a ? std::abs(p.a) - r.a : 0;
    const double bend = near > 1 ? 2.26 * near * above_exp(-near * near) : 1;
    return is_finite(p.a) ? influence(bend, r.a * r.a / 2) : 0;
  }
  static double in_fp64(Point p) {
    return ((p.a == 0) | !is_finite(p.a)) ? 0 : of_libm(p.y) + (p.y < lost ? lost : 0);
  }
  static double own(Point /*p*/, Unit unit) { return 16 * unit.u; }
};

// The fast forms are good to an absolute 2^-21.19, or 8 u, after a rounded product with a rounded
// 1 / (2 pi). They are exact at zero.
template <bool is_sine>
struct Wave : Approximated {
  static double value(Point p) { return is_sine ? std::sin(p.a) : std::cos(p.a); }
  static double residual(Point p) {
    return beyond(is_sine ? std::sin(wide(p.a)) : std::cos(wide(p.a)), p.y);
  }
  static Each slopes(Point p) { return {is_sine ? std::cos(p.a) : -std::sin(p.a)}; }
  static double remainder(Point /*p*/, Each r) { return r.a * r.a / 2; }
  static double in_fp64(Point p) { return p.a == 0 ? 0 : of_libm(p.y); }
  static double own(Point p, Unit unit) { return unit.u * (8 + 2 * std::abs(p.a)); }
};

// The angle of the point (b, a): 3 ulps. asin and acos, good to 2, are written with it.
struct Atan2 : Approximated {
  static bool is_exact_point(Point p) { return p.y == 0; }
  static double value(Point p) { return std::atan2(p.a, p.b); }
  static double residual(Point p) { return beyond(std::atan2(wide(p.a), wide(p.b)), p.y); }
  static Each slopes(Point p) {
    const double length = std::hypot(p.a, p.b);
    return length > 0 && is_finite(length) ? Each{p.b / length / length, -p.a / length / length}
                                           : Each{};
  }
  // It is the imaginary part of a logarithm, which jumps by 2 pi on the negative axis.
  static double remainder(Point p, Each r) {
    const double q = (r.a + r.b) / std::hypot(p.a, p.b);
    const bool may_jump = r.a > 0 && std::abs(p.a) <= r.a && p.b < 0;
    return q < 0.5 && !may_jump ? q * q : 2 * std::numbers::pi + 1;
  }
  static double own(Point p, Unit unit) { return 6 * unit.u * std::abs(p.y); }
};

struct Maximum : Exact {
  static double value(Point p) { return ((p.a > p.b) | (p.a != p.a)) ? p.a : p.b; }
  static Each slopes(Point p) { return {p.a > p.b ? 1. : 0., p.a > p.b ? 0. : 1.}; }
  // By how much the smaller may overtake.
  static double remainder(Point p, Each r) {
    const double overlap = r.a + r.b - std::abs(p.a - p.b);
    return overlap < 0 ? 0 : overlap;
  }
  static double doubt(Point /*p*/, Each r) { return 1 - are_finite(r.a, r.b); }
};

template <bool is_less>
struct Compare : Exact {
  static double value(Point p) { return (is_less ? p.a < p.b : p.a == p.b) ? 1 : 0; }
  static Each slopes(Point /*p*/) { return {}; }
  static double remainder(Point p, Each r) {
    return ((std::abs(p.a - p.b) <= 1.01 * (r.a + r.b)) | !is_finite(r.a + r.b)) ? 1 : 0;
  }
};

struct Where : Exact {
  static double value(Point p) { return p.a != 0 ? p.b : p.c; }
  static Each slopes(Point p) { return {0, p.a != 0 ? 1. : 0., p.a != 0 ? 0. : 1.}; }
  static double remainder(Point p, Each r) { return r.a > 0 ? std::abs(p.b - p.c) + r.b + r.c : 0; }
  static double doubt(Point p, Each r) { return r.a + (p.a != 0 ? r.b : r.c); }
};

struct Quotient : Exact {
  static double value(Point p) { return std::floor(p.a / p.b); }
  static Each slopes(Point /*p*/) { return {}; }
};

// A staircase, as Round is.
template <bool is_floor>
struct ToInteger : Exact {
  static double step(double x) { return is_floor ? std::floor(x) : std::nearbyint(x); }
  static double value(Point p) { return step(p.a); }
  static Each slopes(Point /*p*/) { return {}; }
  static double remainder(Point p, Each r) {
    const double by = r.a + 2 * fp64_roundoff * std::abs(p.a);
    return std::max(step(p.a + by) - p.y, p.y - step(p.a - by));
  }
  static double doubt(Point /*p*/, Each r) { return r.a; }
};

}  // namespace ulpwise::engine::rules
