// Values that any tensor of any operation can hold.
#pragma once

#include <span>
#include <string_view>

#include "cases/inputs/site.hpp"

namespace ulpwise {

using Pattern = double (*)(const Site&);

struct NamedPattern {
  std::string_view name;
  std::string_view help;
  Pattern value;
};

std::span<const NamedPattern> patterns();

double small_integer(const Site& site);
double uniform(const Site& site);
double sine_of_serial(const Site& site);
double cosine_of_serial(const Site& site);
double identity(const Site& site);
double every_code(const Site& site);
double subnormal(const Site& site);
// Scale factors that are never 1, and have so few bits that exact sums stay exact.
double factor_below_one(const Site& site);
double factor_above_one(const Site& site);
// From 2^-3 to 2^3, which every type of scale holds.
double random_power_of_two(const Site& site);
// Normal, but there are only five different rows.
double repeated_rows(const Site& site);

}  // namespace ulpwise
