#include "oracle/numbers/interval.hpp"

#include "oracle/numbers/format.hpp"

namespace ulpwise {
namespace {

using Unary = int (*)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t);
using Binary = int (*)(mpfr_ptr, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t);

Interval increasing(Unary function, Interval x) {
  function(x.low, x.low, MPFR_RNDD);
  function(x.high, x.high, MPFR_RNDU);
  return x;
}

// For an operation that is monotonic in each argument, the extremes lie at the corners.
Interval over_corners(Binary operation, const Interval& x, const Interval& y) {
  Interval result = Interval::everything(x.bits());
  mpfr_swap(result.low, result.high);
  Real corner(0, x.bits());
  for (const Real* left : {&x.low, &x.high}) {
    for (const Real* right : {&y.low, &y.high}) {
      operation(corner, *left, *right, MPFR_RNDD);
      if (mpfr_unordered_p(corner, corner) != 0) {
        const bool certain = x.is_nan() || y.is_nan() || (x.is_point() && y.is_point());
        return certain ? x.constant(not_a_number) : Interval::everything(x.bits());
      }
      mpfr_min(result.low, result.low, corner, MPFR_RNDD);
      operation(corner, *left, *right, MPFR_RNDU);
      mpfr_max(result.high, result.high, corner, MPFR_RNDU);
      if (y.is_point()) break;
    }
    if (x.is_point()) break;
  }
  return result;
}

// Leaves infinities alone, since their exponentials are exact.
Interval at_least(const Interval& x, double floor) {
  return x.is(-infinity) ? x : max(x, x.constant(floor));
}

}  // namespace

Interval Interval::everything(mpfr_prec_t bits) {
  Interval result(infinity, bits);
  mpfr_set_inf(result.low, -1);
  return result;
}

Interval Interval::pi(mpfr_prec_t bits) {
  Interval result(0, bits);
  mpfr_const_pi(result.low, MPFR_RNDD);
  mpfr_const_pi(result.high, MPFR_RNDU);
  return result;
}

double Interval::width() const {
  if (is_point()) return 0;
  Real difference(0, 53);
  mpfr_sub(difference, high, low, MPFR_RNDU);
  return mpfr_get_d(difference, MPFR_RNDU);
}

void Interval::add_product(double a, double b) {
  MPFR_DECL_INIT(product, 106);
  mpfr_set_d(product, a, MPFR_RNDN);
  mpfr_mul_d(product, product, b, MPFR_RNDN);
  mpfr_add(low, low, product, MPFR_RNDD);
  mpfr_add(high, high, product, MPFR_RNDU);
}

Interval operator-(const Interval& x) {
  Interval result = increasing(mpfr_neg, x);
  mpfr_swap(result.low, result.high);
  return result;
}

Interval operator+(const Interval& x, const Interval& y) {
  Interval result = x;
  mpfr_add(result.low, x.low, y.low, MPFR_RNDD);
  mpfr_add(result.high, x.high, y.high, MPFR_RNDU);
  return result;
}

Interval operator-(const Interval& x, const Interval& y) { return x + -y; }

Interval operator*(const Interval& x, const Interval& y) { return over_corners(mpfr_mul, x, y); }

Interval operator/(const Interval& x, const Interval& y) { return over_corners(mpfr_div, x, y); }

Interval max(const Interval& x, const Interval& y) {
  if (x.is_nan() || y.is_nan()) return x.constant(not_a_number);
  Interval result = x;
  mpfr_max(result.low, x.low, y.low, MPFR_RNDD);
  mpfr_max(result.high, x.high, y.high, MPFR_RNDU);
  return result;
}

Interval sqrt(const Interval& x) { return increasing(mpfr_sqrt, x); }

Interval log(const Interval& x) { return increasing(mpfr_log, x); }

Interval log1p(const Interval& x) { return increasing(mpfr_log1p, x); }

Interval tanh(const Interval& x) { return increasing(mpfr_tanh, x); }

Interval exp(const Interval& x) { return increasing(mpfr_exp, at_least(x, -9e7)); }

Interval erfc(const Interval& x) {
  Interval reversed = -at_least(-x, -9500);
  mpfr_swap(reversed.low, reversed.high);
  return increasing(mpfr_erfc, reversed);
}

}  // namespace ulpwise
