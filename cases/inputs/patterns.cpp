#include "cases/inputs/patterns.hpp"

#include <array>
#include <cmath>

#include "oracle/numbers/format.hpp"

namespace ulpwise {
namespace {

double any_small_exponent(const InputSite& site) {
  InputSite other = site;
  ++other.stream;
  const int binades = std::clamp(-format_of(site.type).min_exponent, 0, 100) + 1;
  const auto draw = static_cast<int>(random_below(other, std::int64_t{2} * binades));
  return std::ldexp((draw % 2 == 0 ? 1 : -1) * (1 + random_fraction(site)), -(draw / 2));
}

}  // namespace

double every_code(const InputSite& site) {
  const Format& format = format_of(site.type);
  // An odd step visits every code once, and spreads a small tensor over all the exponents.
  constexpr std::uint64_t step = 0x9e3779b97f4a7c15;
  const std::uint64_t code = (site.row * site.columns + site.column) * step;
  const int spare_bits = 64 - format.bits();
  const double value = decode(site.type, code << spare_bits >> spare_bits << format.padding_bits);
  return std::isfinite(value) ? value : 0;
}

double subnormal(const InputSite& site) { return uniform(site) * format_of(site.type).min_normal; }

double factor_below_one(const InputSite& site) {
  return static_cast<double>(1 + random_below(site, 3)) / 4;
}

double factor_above_one(const InputSite& site) {
  return static_cast<double>(3 + random_below(site, 3)) / 2;
}

std::span<const NamedPattern> patterns() {
  static constexpr std::array<NamedPattern, 20> table{{
      {"normal", "Mean 0, variance 1", random_normal},
      {"uniform", "In [-1, 1)", uniform},
      {"positive", "In [0, 1), so that sums never cancel", random_fraction},
      {"heavy-tailed", "Positive, over some twelve binades", heavy_tailed},
      {"alternating", "Near 1, with signs in a chequerboard", alternating},
      {"repeated", "Five different rows, again and again", repeated_rows},
      {"integers", "From -3 to 3, so that sums are exact in any order", small_integer},
      {"integers-100", "From -100 to 100",
       [](const InputSite& site) { return static_cast<double>(random_below(site, 201) - 100); }},
      {"powers-of-two", "From 2^-3 to 2^3", random_power_of_two},
      {"sin", "sin(n), where n counts elements in memory order", sine_of_serial},
      {"cos", "cos(n)", cosine_of_serial},
      {"abs-sin", "|sin(n)|", [](const InputSite& site) { return std::abs(sine_of_serial(site)); }},
      {"abs-cos", "|cos(n)|",
       [](const InputSite& site) { return std::abs(cosine_of_serial(site)); }},
      {"serial", "n", [](const InputSite& site) { return static_cast<double>(site.serial); }},
      {"row", "The row's index",
       [](const InputSite& site) { return static_cast<double>(site.row); }},
      {"column", "The column's index",
       [](const InputSite& site) { return static_cast<double>(site.column); }},
      {"small", "Either sign, and any exponent from -100 to 0 that the type has",
       any_small_exponent},
      {"identity", "1 on the diagonal", identity},
      {"subnormal", "Below the type's smallest normal number", subnormal},
      {"codes", "The type's finite codes, each in turn", every_code},
  }};
  return table;
}

}  // namespace ulpwise
