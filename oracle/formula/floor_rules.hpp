// The arithmetic of floors, for one element. A Number is a double on the CPU, and for a GPU a term
// of the program that it will run.
#pragma once

#include "oracle/budget/budget.hpp"
#include "oracle/numbers/bounded.hpp"

namespace ulpwise::engine::floor_rules {

using std::abs;
using std::sqrt;
using ulpwise::lowest_bit;
inline double select(bool condition, double then, double otherwise) {
  return condition ? then : otherwise;
}
ULPWISE_SHARED inline double lesser(double x, double y) { return x < y ? x : y; }
// A size that overflowed, or is NaN, says nothing.
ULPWISE_SHARED inline double finite_size(double x, double factor) {
  const double size = abs(x * factor);
  return size < infinity ? size : 0;
}
ULPWISE_SHARED inline double plus_square(double sum, double x, double weight) {
  return sum + x * x * weight;
}

// One rounding of at most that size, times a slope.
template <typename Number>
void add_rounding(const Number& slope, const Number& error, Number& variance, Number& size) {
  const Number most = finite_size(error, slope);
  variance = plus_square(variance, most, 1. / 3);
  size = size + most;
}

// An error with that floor, times a slope.
template <typename Number>
void add_floor(const Number& slope, const Number& spread, const Number& cap, Number& variance,
               Number& size) {
  variance = plus_square(variance, finite_size(spread, slope), 1);
  size = size + finite_size(cap, slope);
}

// Turns the two sums into a spread and a cap. Squares that underflow only lower the floor.
template <typename Number>
void take_root(Number& variance, Number& size) {
  variance = sqrt(finite_size(variance, 1));
  size = lesser(size, usual_sigmas * variance);
}

template <typename Number>
Number floor_from(const Number& spread, const Number& cap) {
  return lesser(floor_share * usual_sigmas * spread, 0.999 * cap);
}

// A sum's swing, or zero if the sum may be exact. The true quantum divides the sum, so a swing that
// is too wide for that shows it not to be.
template <typename Number>
Number erring_swing(const Number& sum, const Number& swing, const Number& quantum,
                    double roundoff) {
  const Number size = abs(swing);
  return select(
      (lesser(lowest_bit(sum), quantum) < size * (0.99 * roundoff)) & (size + abs(sum) < infinity),
      size, Number(0));
}

// What the terms' errors bring to a sum. Under a softmax they meet the values less their mean,
// which the triangle inequality allows for.
template <typename Number>
void centre(const Number& mean, const Number& total_variance, const Number& total_size,
            Number& spread, Number& size) {
  spread = spread - abs(mean) * sqrt(total_variance);
  size = size - abs(mean) * total_size;
}

// The first order of the scores' errors says nothing once they are large.
template <typename Number>
Number if_small(const Number& moved, const Number& total) {
  return select(moved < total * 0.125, moved, Number(infinity));
}

// Adds that to the sum's own floor.
template <typename Number>
void add_terms(const Number& of_terms, const Number& size, Number& spread, Number& cap) {
  const Number passed =
      select((0 < of_terms) & (of_terms < 1e150) & (0 < size), of_terms, Number(0));
  const Number both = sqrt(spread * spread + passed * passed);
  spread = select(both < infinity, both, spread);
  cap = cap + select(0 < passed, lesser(size, usual_sigmas * passed), Number(0));
}

}  // namespace ulpwise::engine::floor_rules
