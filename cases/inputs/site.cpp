#include "cases/inputs/site.hpp"

#include <cmath>
#include <numbers>

namespace ulpwise {
namespace {

// One step of SplitMix64.
std::uint64_t mixed(std::uint64_t bits) {
  bits += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

// sin(radians + quarter_turns * pi/2).
double shifted_sine(std::int64_t radians, std::int64_t quarter_turns) {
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

}  // namespace

std::uint64_t stream_of(std::int64_t seed, std::string_view name) {
  std::uint64_t stream = mixed(seed);
  for (const unsigned char letter : name) stream = mixed(stream + letter);
  return stream;
}

std::uint64_t random_bits(const Site& site) {
  const std::uint64_t slice = (static_cast<std::uint64_t>(site.batch) << 32) + site.head;
  return mixed(mixed(mixed(site.stream + slice) + site.row) + site.column);
}

std::int64_t random_below(const Site& site, std::int64_t count) {
  return static_cast<std::int64_t>(random_bits(site) % count);
}

double random_fraction(const Site& site) {
  return static_cast<double>(random_bits(site) >> 11) * 0x1p-53;
}

double random_normal(const Site& site) {
  const std::uint64_t first = random_bits(site);
  std::int64_t sum = 0;
  for (const std::uint64_t bits : {first, mixed(first)}) {
    for (int shift = 0; shift < 64; shift += 16) sum += static_cast<int>((bits >> shift) & 0xffff);
  }
  constexpr double root_of_twelve_eighths = 1.224744871391589;
  return static_cast<double>(sum - 4 * 0xffff) * 0x1p-16 * root_of_twelve_eighths;
}

double sine(std::int64_t radians) { return shifted_sine(radians, 0); }

double cosine(std::int64_t radians) { return shifted_sine(radians, 1); }

// With x = m 2^e and m in [1/2, 1), log m = 2 atanh t, where t = (m - 1) / (m + 1) is at most 1/3.
double logarithm(double x) {
  int exponent = 0;
  const double fraction = std::frexp(x, &exponent);
  const double t = (fraction - 1) / (fraction + 1);
  double sum = 0;
  for (int power = 33; power > 0; power -= 2) sum = sum * t * t + 1.0 / power;
  return 2 * t * sum + exponent * std::numbers::ln2;
}

}  // namespace ulpwise
