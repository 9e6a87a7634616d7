// How far one element may be from its exact value before the final rounding: a sum of named
// terms. docs/how-it-works/budgets.md derives each.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <span>

#include "oracle/numbers/format.hpp"

namespace ulpwise {

// sqrt(x^2 + y^2) without overflow or underflow, at a fraction of std::hypot's cost.
inline double in_quadrature(double x, double y) {
  if (x == 0 || y == 0) return x + y;
  const double squares = x * x + y * y;
  if (squares > 1e-290 && squares < 1e290) return std::sqrt(squares);
  const auto [small, large] = std::minmax(x, y);
  if (small == 0 || std::isinf(large)) return large;
  const double ratio = small / large;
  return large * std::sqrt(1 + ratio * ratio);
}

// Multiples of sigma. The element test allows the usual one, and more in a large output: the most
// at the limit of 2^40 elements. sigmas_for() derives both.
constexpr double usual_sigmas = 6, most_sigmas = 9;

// The share of a budget that its floor may be. An element that uses more has its share reported.
constexpr double floor_share = 0.66;

// The element test's multiple, for an output of this many elements.
double sigmas_for(std::int64_t elements);

struct Term {
  const char* name;
  double sigma = 0;  // Bounds the standard deviation of the random part.
  double bias = 0;   // Bounds the part that has one sign.
  // The worst case, where one is proven. It caps the element's budget.
  double worst = infinity;
  // How much of the random part may be the same in every element. Only the gain test, which
  // averages over them all, can see it. It is negative where the bias bounds a rare tail.
  double correlated = 0;
};

// The term of an element that may fall on either side of a step. It is known by its address.
inline constexpr std::array either_side_text = std::to_array("either side of a step");
inline constexpr const char* either_side_term = either_side_text.data();

// A term with a proven bound and no statistics.
inline Term at_most(const char* name, double bound) { return {.name = name, .bias = bound}; }

class Budget {
 public:
  Budget() = default;
  // Of terms that have been added up, and are known by the largest of them.
  Budget(const Term& all, double largest_size)
      : sigma_(all.sigma),
        bias_(all.bias),
        worst_(all.worst),
        correlated_(all.correlated),
        largest_size_(largest_size),
        largest_name_(all.name) {}

  Budget& add(const Term& term) {
    const double worst = std::min(term.worst, most_sigmas * term.sigma + term.bias);
    sigma_ = in_quadrature(sigma_, term.sigma);
    bias_ += term.bias;
    worst_ += worst;
    correlated_ += term.correlated;
    if (const double size = std::min(worst, usual_sigmas * term.sigma + term.bias);
        size > largest_size_) {
      largest_size_ = size;
      largest_name_ = term.name;
    }
    return *this;
  }

  // The budget of this value times `factor`.
  Budget scaled(double factor) const {
    if (factor == 0) return {};
    Budget result = *this;
    for (double* part : {&result.sigma_, &result.bias_, &result.worst_, &result.correlated_,
                         &result.largest_size_}) {
      *part *= std::abs(factor);
    }
    return result;
  }

  double sigma() const { return sigma_; }
  double bias() const { return bias_; }
  double mean_limit() const { return std::min(bias_ + correlated_, worst_); }
  double limit(double sigmas) const { return std::min(sigmas * sigma_ + bias_, worst_); }
  const char* largest_term() const { return largest_name_; }

 private:
  double sigma_ = 0;
  double bias_ = 0;
  double worst_ = 0;
  double correlated_ = 0;
  double largest_size_ = 0;
  const char* largest_name_ = "none";
};

// The n for which sigma = step * sqrt(n / 3) bounds a running sum of `terms`, each of whose
// roundings is at most `step`. It is their count, unless some round alike.
double effective_steps(std::span<const double> terms, double step);
// The same for terms that are dealt evenly to several chains, whose sums are then joined. None has
// more than that share of their magnitude.
double effective_steps(std::span<const double> terms, double step, double chains,
                       double widest_share);

}  // namespace ulpwise
