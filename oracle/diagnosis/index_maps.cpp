#include "oracle/diagnosis/index_maps.hpp"

#include "oracle/diagnosis/edit.hpp"

namespace ulpwise::engine {
namespace {

std::vector<double> powers_of_two(std::int64_t least, std::int64_t end) {
  std::vector<double> powers;
  for (std::int64_t power = least; power < end; power *= 2)
    powers.push_back(static_cast<double>(power));
  return powers;
}

// The sizes that an axis may be made of: its small divisors, and what those leave.
std::vector<double> factors_of(std::int64_t extent) {
  std::vector<double> factors;
  for (const std::int64_t factor : {2, 3, 4, 5, 6, 8, 16, 32, 64}) {
    if (factor < extent && extent % factor == 0)
      factors.insert(factors.end(), {static_cast<double>(factor),
                                     static_cast<double>(extent) / static_cast<double>(factor)});
  }
  return factors;
}

std::vector<double> with_both_signs(const std::vector<double>& sizes) {
  std::vector<double> all;
  for (const double size : sizes) all.insert(all.end(), {size, -size});
  return all;
}

double shifted(double i, double n, double by) { return std::clamp(i + by, 0.0, n - 1); }
double rotated(double i, double n, double by) { return std::fmod(i + by + n, n); }
double wrapped(double i, double /*n*/, double period) { return std::fmod(i, period); }
double bit_of(double i, double bit) { return std::fmod(std::floor(i / bit), 2) * bit; }
double flipped(double i, double n, double bit) {
  return std::min(i + bit - 2 * bit_of(i, bit), n - 1);
}

}  // namespace

std::vector<IndexMap> index_maps(std::int64_t extent) {
  std::vector<double> periods = powers_of_two(8, extent), shifts = powers_of_two(2, extent);
  const std::vector<double> factors = factors_of(extent);
  const std::vector<double> bits = powers_of_two(1, std::min<std::int64_t>(extent, 128));
  const double half = std::floor(static_cast<double>(extent) / 2);
  if (extent > 3) periods.push_back(half);
  if (extent > 3) shifts.insert(shifts.end(), {3, half});
  const std::string mark(parameter_mark);
  std::vector<IndexMap> maps{
      {"-index-shifted", "shifted by " + mark, shifted, {1, -1}},
      {"-index-shifted", "rotated by " + mark, rotated, {1, -1}},
      {"-index-shifted", "stopping one short",
       [](double i, double n, double) { return n > 2 ? std::min(i, n - 2) : i; }},
      {"-index-fixed", "always 0", [](double, double, double) { return 0.; }},
      {"-index-wrapped", "taken modulo " + mark, wrapped, periods},
      {"-index-order", "reversed", [](double i, double n, double) { return n - 1 - i; }},
      {"-index-order", "swapped with its neighbour", flipped, {1}}};
  const std::vector<IndexMap> rare{
      {"-index-shifted", "shifted by " + mark, shifted, with_both_signs(shifts)},
      {"-index-shifted", "rotated by " + mark, rotated, with_both_signs(shifts)},
      {"-index-shifted", fmt::format("shifted by {}, past its ends", mark),
       [](double i, double, double by) { return i + by; },
       with_both_signs(powers_of_two(1, extent + 1))},
      {"-index-fixed", "always the last", [](double, double n, double) { return n - 1; }},
      {"-index-fixed", "that of the first of each " + mark,
       [](double i, double, double block) { return i - std::fmod(i, block); }, shifts},
      {"-index-wrapped", "taken modulo " + mark, wrapped, factors},
      {"-index-wrapped", "lacking its bit of " + mark,
       [](double i, double, double bit) { return i - bit_of(i, bit); }, bits},
      {"-index-wrapped", "always with its bit of " + mark,
       [](double i, double n, double bit) { return std::min(i + bit - bit_of(i, bit), n - 1); },
       bits},
      {"-index-order", "flipped in its bit of " + mark, flipped, bits},
      {"-index-order", "transposed, as rows of " + mark,
       [](double i, double n, double row) {
         return std::fmod(i, row) * (n / row) + std::floor(i / row);
       },
       factors},
      {"-index-scaled", "divided by " + mark,
       [](double i, double, double by) { return std::floor(i / by); }, factors},
      {"-index-scaled",
       "multiplied by " + mark,
       [](double i, double, double by) { return i * by; },
       {2, 4}}};
  for (const IndexMap& map : rare) maps.emplace_back(map).is_rare = true;
  std::erase_if(maps, [](const IndexMap& map) { return map.parameters.empty(); });
  return maps;
}

}  // namespace ulpwise::engine
