// The rules of the transcendental functions, in the terms of rules.hpp.
#pragma once

#include "oracle/formula/rules.hpp"

namespace ulpwise::engine::rules {

// Kernels take exp2(x log2 e). The constant and the product are each rounded, which moves the
// result by 2 u |x|, and exp2 is good to 2 ulps.
ULPWISE_SHARED inline double exp_roundings(double x) { return 2 * std::abs(x) + 4; }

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
  ULPWISE_SHARED static double value(Point p) { return std::exp(p.a); }
  ULPWISE_SHARED static bool is_exact_point(Point p) { return p.a == 0; }
  static double residual(Point p) { return residual_of_exp(p.a, p.y); }
  ULPWISE_SHARED static Each slopes(Point p) { return {p.y}; }
  // exp(r) - 1 - r is under 0.72 r^2 up to r = 1.
  static double remainder(Point p, Each r) {
    return r.a < 1 ? 0.72 * p.y * r.a * r.a : above_exp(p.a + r.a);
  }
  static double in_fp64(Point p) {
    return ((p.a == 0) | !is_finite(p.a)) ? 0 : of_libm(p.y) + (p.y < lost ? lost : 0);
  }
  ULPWISE_SHARED static double own(Point p, Unit unit) {
    return influence(unit.u * p.y, exp_roundings(p.a));
  }
};

// 3 ulps; near 1, an absolute 2^-21.41, which is 6 u.
struct Log : Approximated {
  ULPWISE_SHARED static bool is_exact_point(Point p) { return p.a == 1; }
  ULPWISE_SHARED static double value(Point p) { return std::log(p.a); }
  static double residual(Point p) { return beyond(std::log(wide(p.a)), p.y); }
  ULPWISE_SHARED static Each slopes(Point p) { return {1 / p.a}; }
  static double remainder(Point p, Each r) {
    const double q = r.a / p.a;
    return q < 1 ? q * q / (2 * (1 - q)) : infinity;
  }
  ULPWISE_SHARED static double own(Point p, Unit unit) {
    return 6 * unit.u * (std::abs(p.y) > 1 ? std::abs(p.y) : 1);
  }
};

// These two are exact at powers of two, which is how a scale's exponent is taken and put back.
struct Exp2 : Approximated {
  ULPWISE_SHARED static Point natural(Point p) { return {p.a * std::numbers::ln2, 0, 0, p.y}; }
  ULPWISE_SHARED static bool is_exact(Point p) {
    return (std::abs(p.a) < 1000) & (p.a == std::floor(p.a));
  }
  ULPWISE_SHARED static double value(Point p) { return std::exp2(p.a); }
  static double residual(Point p) { return beyond(std::exp2(wide(p.a)), p.y); }
  ULPWISE_SHARED static Each slopes(Point p) { return {p.y * std::numbers::ln2}; }
  static double remainder(Point p, Each r) { return Exp::remainder(natural(p), {0.7 * r.a}); }
  static double in_fp64(Point p) { return is_exact(p) ? 0 : Exp::in_fp64(p); }
  ULPWISE_SHARED static double own(Point p, Unit unit) {
    return is_exact(p) ? 0 : Exp::own(natural(p), unit);
  }
};

struct Log2 : Approximated {
  ULPWISE_SHARED static bool is_exact(Point p) { return p.a == binade(p.a); }
  // A GPU's may be an ulp short at a power of two, and its floor then a whole one.
  ULPWISE_SHARED static double value(Point p) {
    const double y = std::log2(p.a);
    return is_exact(p) ? std::rint(y) : y;
  }
  static double residual(Point p) { return beyond(std::log2(wide(p.a)), p.y); }
  ULPWISE_SHARED static Each slopes(Point p) { return {std::numbers::log2e / p.a}; }
  static double remainder(Point p, Each r) { return std::numbers::log2e * Log::remainder(p, r); }
  static double in_fp64(Point p) { return is_exact(p) ? 0 : of_libm(p.y); }
  // A natural logarithm and a product with a rounded constant.
  ULPWISE_SHARED static double own(Point p, Unit unit) {
    return is_exact(p) ? 0 : 1.5 * Log::own(p, unit);
  }
};

// log1p and expm1 keep their digits near zero, which is what they are for. From 1/4 on a kernel may
// as well write them out, with one more rounding; below, it is held to that relative error.
ULPWISE_SHARED inline double share_of_written_out(double x) {
  return std::abs(x) < 0.25 ? 4 * std::abs(x) : 1;
}

struct Log1p : Approximated {
  ULPWISE_SHARED static Point shifted(Point p) { return {1 + p.a, 0, 0, p.y}; }
  ULPWISE_SHARED static double value(Point p) { return std::log1p(p.a); }
  static double residual(Point p) { return beyond(std::log1p(wide(p.a)), p.y); }
  ULPWISE_SHARED static Each slopes(Point p) { return Log::slopes(shifted(p)); }
  static double remainder(Point p, Each r) { return Log::remainder(shifted(p), r); }
  ULPWISE_SHARED static double own(Point p, Unit unit) {
    return Log::own(p, unit) * share_of_written_out(p.a) * 7 / 6;
  }
};

struct Expm1 : Approximated {
  ULPWISE_SHARED static Point shifted(Point p) { return {p.a, 0, 0, std::exp(p.a)}; }
  ULPWISE_SHARED static double value(Point p) { return std::expm1(p.a); }
  static double residual(Point p) { return beyond(std::expm1(wide(p.a)), p.y); }
  ULPWISE_SHARED static Each slopes(Point p) { return Exp::slopes(shifted(p)); }
  static double remainder(Point p, Each r) { return Exp::remainder(shifted(p), r); }
  ULPWISE_SHARED static double own(Point p, Unit unit) {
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
  ULPWISE_SHARED static double value(Point p) { return std::tanh(p.a); }
  static double residual(Point p) { return beyond(std::tanh(wide(p.a)), p.y); }
  ULPWISE_SHARED static Each slopes(Point p) { return {(1 - p.y) * (1 + p.y)}; }
  static double remainder(Point p, Each r) {
    return 2 * sigmoid_remainder(2 * p.a, slopes(p).a / 4, 2 * r.a);
  }
  static double in_fp64(Point p) { return is_finite(p.a) ? 2 * of_libm(p.y) : 0; }
  ULPWISE_SHARED static double own(Point p, Unit unit) {
    return tanh_error(unit.u, unit.hardware_tanh, p.a);
  }
};

// As 1 / (1 + exp(-x)): exp's error times 1 - y, a sum and a division. Or as (1 + tanh(x/2)) / 2,
// whose error is absolute.
struct Sigmoid : Approximated {
  static constexpr bool slope_cancels = true;
  ULPWISE_SHARED static double value(Point p) { return 1 / (1 + std::exp(-p.a)); }
  static double residual(Point p) { return beyond(1 / (1 + std::exp(wide(-p.a))), p.y); }
  ULPWISE_SHARED static Each slopes(Point p) { return {p.y * (1 - p.y)}; }
  static double remainder(Point p, Each r) { return sigmoid_remainder(p.a, slopes(p).a, r.a); }
  static double in_fp64(Point p) {
    return ((p.a == 0) | !is_finite(p.a)) ? 0 : 2 * of_libm(p.y) + (p.y < lost ? lost : 0);
  }
  ULPWISE_SHARED static double own(Point p, Unit unit) {
    return unit.u * (influence(slopes(p).a, exp_roundings(p.a)) + 5 * p.y) +
           tanh_error(unit.u, unit.hardware_tanh, p.a / 2) / 2;
  }
};

// Kernels form 1 - erf x, so the error is absolute: 2 ulps of erf from a library, and 8 from the
// short polynomials that fast GELUs use.
struct Erfc : Approximated {
  ULPWISE_SHARED static double value(Point p) { return std::erfc(p.a); }
  static double residual(Point p) { return beyond(std::erfc(wide(p.a)), p.y); }
  ULPWISE_SHARED static Each slopes(Point p) {
    return {-2 * std::numbers::inv_sqrtpi * std::exp(-p.a * p.a)};
  }
  // The second derivative is under 2.26 |x| exp(-x^2), and so under 1.
  static double remainder(Point p, Each r) {
    const double near = std::abs(p.a) > r.a ? std::abs(p.a) - r.a : 0;
    const double bend = near > 1 ? 2.26 * near * above_exp(-near * near) : 1;
    return is_finite(p.a) ? influence(bend, r.a * r.a / 2) : 0;
  }
  static double in_fp64(Point p) {
    return ((p.a == 0) | !is_finite(p.a)) ? 0 : of_libm(p.y) + (p.y < lost ? lost : 0);
  }
  ULPWISE_SHARED static double own(Point /*p*/, Unit unit) { return 16 * unit.u; }
};

// The fast forms are good to an absolute 2^-21.19, or 8 u, after a rounded product with a rounded
// 1 / (2 pi). They are exact at zero.
template <bool is_sine>
struct Wave : Approximated {
  ULPWISE_SHARED static double value(Point p) { return is_sine ? std::sin(p.a) : std::cos(p.a); }
  static double residual(Point p) {
    return beyond(is_sine ? std::sin(wide(p.a)) : std::cos(wide(p.a)), p.y);
  }
  ULPWISE_SHARED static Each slopes(Point p) { return {is_sine ? std::cos(p.a) : -std::sin(p.a)}; }
  static double remainder(Point /*p*/, Each r) { return r.a * r.a / 2; }
  static double in_fp64(Point p) { return p.a == 0 ? 0 : of_libm(p.y); }
  ULPWISE_SHARED static double own(Point p, Unit unit) { return unit.u * (8 + 2 * std::abs(p.a)); }
};

// The angle of the point (b, a): 3 ulps. asin and acos, good to 2, are written with it.
struct Atan2 : Approximated {
  ULPWISE_SHARED static bool is_exact_point(Point p) { return p.y == 0; }
  ULPWISE_SHARED static double value(Point p) { return std::atan2(p.a, p.b); }
  static double residual(Point p) { return beyond(std::atan2(wide(p.a), wide(p.b)), p.y); }
  ULPWISE_SHARED static Each slopes(Point p) {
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
  ULPWISE_SHARED static double own(Point p, Unit unit) { return 6 * unit.u * std::abs(p.y); }
};

}  // namespace ulpwise::engine::rules
