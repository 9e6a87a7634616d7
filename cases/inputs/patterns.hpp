// Values that any tensor of any operation can hold.
#pragma once

#include <cmath>
#include <span>
#include <string_view>

#include "cases/inputs/site.hpp"

namespace ulpwise {

using Pattern = double (*)(const InputSite&);

struct NamedPattern {
  std::string_view name;
  std::string_view help;
  Pattern value;
};

std::span<const NamedPattern> patterns();

ULPWISE_SHARED inline double heavy_tailed(const InputSite& site) {
  InputSite exponent = site;
  ++exponent.stream;
  return std::ldexp(1 + random_fraction(site), static_cast<int>(2 * random_normal(exponent)) - 3);
}

ULPWISE_SHARED inline double alternating(const InputSite& site) {
  const double size = 1 + random_fraction(site) / 8;
  return (site.row + site.column) % 2 == 0 ? size : -size;
}

ULPWISE_SHARED inline double small_integer(const InputSite& site) {
  return static_cast<double>(random_below(site, 7) - 3);
}

ULPWISE_SHARED inline double uniform(const InputSite& site) {
  return 2 * random_fraction(site) - 1;
}

// TensileLite rounds these to fp32 first.
ULPWISE_SHARED inline double sine_of_serial(const InputSite& site) {
  return static_cast<float>(sine(site.serial));
}

ULPWISE_SHARED inline double cosine_of_serial(const InputSite& site) {
  return static_cast<float>(cosine(site.serial));
}

ULPWISE_SHARED inline double identity(const InputSite& site) {
  return site.row == site.column ? 1 : 0;
}

// From 2^-3 to 2^3, which every type of scale holds.
ULPWISE_SHARED inline double random_power_of_two(const InputSite& site) {
  return std::ldexp(1.0, static_cast<int>(random_below(site, 7)) - 3);
}

// Normal, but there are only five different rows.
ULPWISE_SHARED inline double repeated_rows(const InputSite& site) {
  InputSite first = site;
  first.row %= 5;
  return random_normal(first);
}

double every_code(const InputSite& site);
double subnormal(const InputSite& site);
// Scale factors that are never 1, and have so few bits that exact sums stay exact.
double factor_below_one(const InputSite& site);
double factor_above_one(const InputSite& site);

}  // namespace ulpwise
