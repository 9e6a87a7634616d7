// A generated value is a pure function of its site, in operations that IEEE 754 fixes bit for bit.
// Nothing here may change once released: stored replay lines depend on every bit.
#pragma once

#include <ulpwise/type.hpp>

#include <cstdint>
#include <string_view>

#include "device/shared.hpp"

namespace ulpwise {

// An element by what it means, not by where it is stored, so that layouts and paging keep its
// value.
struct InputSite {
  std::uint64_t stream = 0;  // From the seed and the tensor's name.
  Type type = Type::fp32;
  std::int64_t rows = 1, columns = 1;
  std::int64_t batch = 0, head = 0, row = 0, column = 0;
  std::int64_t serial = 0;  // Its rank in memory order, gaps not counted.
};

std::uint64_t stream_of(std::int64_t seed, std::string_view name);

// One step of SplitMix64.
ULPWISE_SHARED inline std::uint64_t split_mix(std::uint64_t bits) {
  bits += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

// sin(radians + quarter_turns * pi/2).
ULPWISE_SHARED inline double shifted_sine(std::int64_t radians, std::int64_t quarter_turns) {
  // pi/2 in three parts. The first two have 22 bits, so their products with `turns` are exact.
  constexpr double high = 0x1.921fb0p0, middle = 0x1.5110b0p-22, low = 0x1.18469898cc517p-44;
  const auto angle = static_cast<double>(radians);
  const auto whole_turns = static_cast<std::int64_t>(angle * 0x1.45f306dc9c883p-1 + 0.75);
  const auto turns = static_cast<double>(whole_turns);
  const double rest = angle - turns * high - turns * middle - turns * low;

  // Taylor's series of the sine or the cosine, by Horner's rule.
  const std::int64_t quadrant = (whole_turns + quarter_turns) % 4;
  const bool odd_series = quadrant % 2 == 0;
  double sum = 1;
  for (int power = odd_series ? 21 : 20; power > 1; power -= 2) {
    sum = 1 - sum * rest * rest / (power * (power - 1));
  }
  if (odd_series) sum *= rest;
  return quadrant < 2 ? sum : -sum;
}

ULPWISE_SHARED inline std::uint64_t random_bits(const InputSite& site) {
  const std::uint64_t slice = (static_cast<std::uint64_t>(site.batch) << 32) + site.head;
  return split_mix(split_mix(split_mix(site.stream + slice) + site.row) + site.column);
}

// A whole number from 0 to count - 1.
ULPWISE_SHARED inline std::int64_t random_below(const InputSite& site, std::int64_t count) {
  return static_cast<std::int64_t>(random_bits(site) % count);
}

// In [0, 1).
ULPWISE_SHARED inline double random_fraction(const InputSite& site) {
  return static_cast<double>(random_bits(site) >> 11) * 0x1p-53;
}

// Mean 0 and variance 1: a sum of eight uniform values, so never beyond 4.9.
ULPWISE_SHARED inline double random_normal(const InputSite& site) {
  const std::uint64_t first = random_bits(site), second = split_mix(first);
  std::int64_t sum = 0;
  for (int shift = 0; shift < 64; shift += 16)
    sum += static_cast<int>(((first >> shift) & 0xffff) + ((second >> shift) & 0xffff));
  constexpr double root_of_twelve_eighths = 1.224744871391589;
  return static_cast<double>(sum - 4 * 0xffff) * 0x1p-16 * root_of_twelve_eighths;
}

// Good to 1e-15 for 0 <= radians < 2^30, and beyond that to 2^-52 of the angle.
ULPWISE_SHARED inline double sine(std::int64_t radians) { return shifted_sine(radians, 0); }

ULPWISE_SHARED inline double cosine(std::int64_t radians) { return shifted_sine(radians, 1); }

// Good to 1e-15 for a finite x above 0.
double logarithm(double x);

}  // namespace ulpwise
