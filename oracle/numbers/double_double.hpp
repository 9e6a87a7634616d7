// Steps on a value that is held as two doubles, for the references of fp64 outputs.
#pragma once

#include <algorithm>
#include <vector>

#include "oracle/numbers/correct_rounding.hpp"

namespace ulpwise {

struct Refined {
  Settled exact;  // `high` is the double nearest to their sum.
  double radius = infinity;
};

// Knuth's two-sum.
inline Settled exact_sum(double x, double y) {
  const double high = x + y, of_y = high - x;
  return {high, (x - (high - of_y)) + (y - of_y)};
}

inline Settled exact_product(double x, double y) { return {x * y, std::fma(x, y, -(x * y))}; }

inline Settled in_two_doubles(long double value) {
  const auto high = static_cast<double>(value);
  return {high, static_cast<double>(value - high)};
}

// Or nothing, if any of it is not finite.
inline std::vector<Refined> if_finite(std::vector<Refined> line) {
  const auto is_finite = [](const Refined& x) { return std::isfinite(x.exact.high + x.radius); };
  if (!std::ranges::all_of(line, is_finite)) line.clear();
  return line;
}

}  // namespace ulpwise
