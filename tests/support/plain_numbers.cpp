#include <algorithm>
#include <cmath>

#include "tests/support/plain_oracle.hpp"

namespace ulpwise::plain {
namespace {

struct Limits {
  int precision, lowest_bit;  // The smallest positive value is 2^lowest_bit.
  double largest;
};

// From the formats' specifications.
Limits limits_of(Type type) {
  switch (type) {
    case Type::fp64: return {53, -1074, 0x1.fffffffffffffp1023};
    case Type::fp32: return {24, -149, 0x1.fffffep127};
    case Type::tf32: return {11, -136, 0x1.ffcp127};
    case Type::fp16: return {11, -24, 65504};
    case Type::bf16: return {8, -133, 0x1.fep127};
    case Type::e4m3: return {4, -9, 448};
    case Type::e5m2: return {3, -16, 57344};
    case Type::e4m3fnuz: return {4, -10, 240};
    case Type::e5m2fnuz: return {3, -17, 57344};
    case Type::e2m3: return {4, -3, 7.5};
    case Type::e3m2: return {3, -4, 28};
    case Type::e2m1: return {2, -1, 6};
    case Type::int32: return {31, 0, 0x1p31 - 1};
    case Type::int8: return {7, 0, 127};
    case Type::uint4: return {4, 0, 15};
    default: return {1, -127, 0x1p127};
  }
}

Big apply(int (*function)(mpfr_ptr, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t), const Big& a,
          const Big& b) {
  Big result;
  function(result.x, a.x, b.x, MPFR_RNDN);
  return result;
}

}  // namespace

Big operator+(const Big& a, const Big& b) { return apply(mpfr_add, a, b); }
Big operator-(const Big& a, const Big& b) { return apply(mpfr_sub, a, b); }
Big operator*(const Big& a, const Big& b) { return apply(mpfr_mul, a, b); }
Big operator/(const Big& a, const Big& b) { return apply(mpfr_div, a, b); }
bool operator<(const Big& a, const Big& b) { return mpfr_less_p(a.x, b.x) != 0; }

Big apply(int (*function)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t), const Big& a) {
  Big result;
  function(result.x, a.x, MPFR_RNDN);
  return result;
}

double largest_of(Type type) { return limits_of(type).largest; }

double rounded(const Big& value, Type type, Rounding rounding) {
  const Limits limits = limits_of(type);
  const mpfr_rnd_t mode = rounding == Rounding::nearest_even ? MPFR_RNDN : MPFR_RNDZ;
  Big narrow;
  if (!is_floating(type)) {
    mpfr_rint(narrow.x, value.x, mode);
    return std::clamp(narrow.to_double(), type == Type::uint4 ? 0 : -limits.largest - 1,
                      limits.largest);
  }
  mpfr_set_prec(narrow.x, limits.precision);
  const int direction = mpfr_set(narrow.x, value.x, mode);
  const mpfr_exp_t usual = mpfr_get_emin();
  mpfr_set_emin(limits.lowest_bit + 1);
  mpfr_subnormalize(narrow.x, mpfr_check_range(narrow.x, direction, mode), mode);
  mpfr_set_emin(usual);
  const double result = narrow.to_double();
  return std::abs(result) > limits.largest ? std::copysign(INFINITY, result) : result;
}

}  // namespace ulpwise::plain
