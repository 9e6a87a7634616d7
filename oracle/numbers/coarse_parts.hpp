// A number is split into a *coarse part* of few bits and the rest. Sums and products of coarse
// parts are exact (Rump, Ogita and Oishi; Ozaki).
#pragma once

#include <span>

#include "oracle/numbers/format.hpp"

namespace ulpwise {

// The most bits for which a dot product of that length is exact.
inline int coarse_bits(std::uint64_t length) {
  return (52 - static_cast<int>(std::bit_width(length))) / 2;
}

// Adding this to a number of at most `size` rounds it to a multiple of 2^-bits of the next power
// of two.
inline double splitter(double size, int bits) { return std::ldexp(1.5 * binade(size), 53 - bits); }

void split_run(std::span<const double> run, double split, double* coarse, double* rest);
// With a splitter for each element.
void split_each(std::span<const double> run, const double* splits, double* coarse, double* rest);

}  // namespace ulpwise
