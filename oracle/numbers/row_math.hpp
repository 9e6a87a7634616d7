// Vectorised steps on one row, which the operations share.
#pragma once

#include <span>

#include "oracle/numbers/bounded.hpp"

namespace ulpwise {

// Exponentials of arguments below this are taken as zero, and so are off by `lost_exponential`.
constexpr double lowest_exponent = -700;
constexpr double lost_exponential = 0x1p-1009;

// Ignores NaN. -inf for an empty row.
double largest(std::span<const double> row);
// Ignores NaN.
double largest_magnitude(std::span<const double> row);
double squared_norm(std::span<const double> x);

// Replaces each x by exp(x - shift), and returns their sum. The difference must not be positive.
// Apart from its rounding, each result is within 8 unit roundoffs. NaN stays NaN.
double exponentiate(std::span<double> row, double shift);

// out = exp(factor x) for a factor of 1 or -1, as closely, and for any x.
void write_exponentials(std::span<const double> x, double factor, double* out);

}  // namespace ulpwise
