// A second oracle: the definitions, written out in MPFR with no blocking, no enclosures, and no
// code of the first but its tensors.
#pragma once

#include <mpfr.h>

#include <ulpwise/problem.hpp>

namespace ulpwise::plain {

class Big {
 public:
  static inline thread_local int bits = 1024;

  Big(double value = 0) {
    mpfr_init2(x, bits);
    mpfr_set_d(x, value, MPFR_RNDN);
  }
  Big(const Big& other) : Big() { mpfr_set(x, other.x, MPFR_RNDN); }
  Big& operator=(Big other) {
    mpfr_swap(x, other.x);
    return *this;
  }
  ~Big() { mpfr_clear(x); }

  double to_double() const { return mpfr_get_d(x, MPFR_RNDN); }

  mpfr_t x;
};

Big operator+(const Big& a, const Big& b);
Big operator-(const Big& a, const Big& b);
Big operator*(const Big& a, const Big& b);
Big operator/(const Big& a, const Big& b);
bool operator<(const Big& a, const Big& b);
Big apply(int (*function)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t), const Big& a);

// By MPFR's own rounding to the type's precision and exponent range. Overflow gives an infinity.
double rounded(const Big& value, Type type, Rounding rounding = Rounding::nearest_even);
double largest_of(Type type);

// Row-major, for each output that the resolved problem holds.
using Outputs = std::map<std::string, std::vector<Big>>;
Outputs outputs_of(const Problem& problem);

}  // namespace ulpwise::plain
