// A generated value is a pure function of its site, in operations that IEEE 754 fixes bit for bit.
// Nothing here may change once released: stored replay lines depend on every bit.
#pragma once

#include <ulpwise/type.hpp>

#include <cstdint>
#include <string_view>

namespace ulpwise {

// An element by what it means, not by where it is stored, so that layouts and paging keep its
// value.
struct Site {
  std::uint64_t stream = 0;  // From the seed and the tensor's name.
  Type type = Type::fp32;
  std::int64_t rows = 1, columns = 1;
  std::int64_t batch = 0, head = 0, row = 0, column = 0;
  std::int64_t serial = 0;  // Its rank in memory order, gaps not counted.
};

std::uint64_t stream_of(std::int64_t seed, std::string_view name);

std::uint64_t random_bits(const Site& site);
// A whole number from 0 to count - 1.
std::int64_t random_below(const Site& site, std::int64_t count);
// In [0, 1).
double random_fraction(const Site& site);
// Mean 0 and variance 1: a sum of eight uniform values, so never beyond 4.9.
double random_normal(const Site& site);

// Good to 1e-15 for 0 <= radians < 2^30.
double sine(std::int64_t radians);
double cosine(std::int64_t radians);
// Good to 1e-15 for a finite x above 0.
double logarithm(double x);

}  // namespace ulpwise
