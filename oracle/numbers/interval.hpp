// Interval arithmetic on MPFR: every result encloses the true value, and is a single point
// whenever the precision holds it exactly.
#pragma once

#include <mpfr.h>

namespace ulpwise {

class Real {
 public:
  Real(double value, mpfr_prec_t bits) {
    mpfr_init2(value_, bits);
    mpfr_set_d(value_, value, MPFR_RNDN);
  }
  Real(const Real& other) {
    mpfr_init2(value_, mpfr_get_prec(other));
    mpfr_set(value_, other, MPFR_RNDN);
  }
  Real& operator=(Real other) {
    mpfr_swap(value_, other.value_);
    return *this;
  }
  ~Real() { mpfr_clear(value_); }

  operator mpfr_ptr() { return value_; }
  operator mpfr_srcptr() const { return value_; }

 private:
  mpfr_t value_;
};

struct Interval {
  Real low;
  Real high;

  Interval(double value, mpfr_prec_t bits) : low(value, bits), high(value, bits) {}
  static Interval everything(mpfr_prec_t bits);
  static Interval pi(mpfr_prec_t bits);

  mpfr_prec_t bits() const { return mpfr_get_prec(low); }
  Interval constant(double value) const { return {value, bits()}; }
  bool is_nan() const { return mpfr_unordered_p(low, high) != 0; }
  bool is_point() const { return mpfr_equal_p(low, high) != 0; }
  bool is(double value) const { return is_point() && mpfr_cmp_d(low, value) == 0; }
  bool is_finite() const { return mpfr_number_p(low) != 0 && mpfr_number_p(high) != 0; }
  bool is_positive() const { return !is_nan() && mpfr_cmp_d(low, 0) > 0; }
  bool is_negative() const { return !is_nan() && mpfr_cmp_d(high, 0) < 0; }
  double width() const;

  // Adds a * b. It allocates nothing, being the inner step of every long sum.
  void add_product(double a, double b);
};

Interval operator-(const Interval& x);
Interval operator+(const Interval& x, const Interval& y);
Interval operator-(const Interval& x, const Interval& y);
Interval operator*(const Interval& x, const Interval& y);
// `y` must not hold zero.
Interval operator/(const Interval& x, const Interval& y);
inline Interval operator+(const Interval& x, double y) { return x + x.constant(y); }
inline Interval operator*(const Interval& x, double y) { return x * x.constant(y); }
inline Interval operator/(const Interval& x, double y) { return x / x.constant(y); }

Interval max(const Interval& x, const Interval& y);
Interval sqrt(const Interval& x);
Interval log(const Interval& x);
Interval log1p(const Interval& x);
Interval tanh(const Interval& x);
// Results of exp and erfc under about e^-9e7 would underflow MPFR, and are raised to that. No
// format can tell: so small a number only ever breaks a tie, by its sign.
Interval exp(const Interval& x);
Interval erfc(const Interval& x);

// head + tail. The head is the rational part, and so may be exactly a rounding tie. The tail is
// kept apart because its sign breaks that tie, however many bits it would take to add it.
struct Precise {
  Interval head;
  Interval tail;

  Precise(const Interval& head, const Interval& tail) : head(head), tail(tail) {}
  explicit Precise(const Interval& value) : head(value), tail(value.constant(0)) {}

  Interval value() const { return head + tail; }
};

}  // namespace ulpwise
