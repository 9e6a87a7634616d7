// These families steer the scores through the first two columns of Q and K. Their figures are in
// nats at the default scale, 1/sqrt(D). A row is a token's position in its sequence.
#include "cases/sdpa/families.hpp"

#include <cmath>
#include <limits>

#include "oracle/numbers/format.hpp"

namespace ulpwise {
namespace {

double zero(const InputSite& /*site*/) { return 0; }

// Makes a score the sum of its key's first two columns, plus a little noise.
double steering_query(const InputSite& site) {
  return site.column < 2 ? std::sqrt(static_cast<double>(site.columns)) : random_normal(site) / 4;
}

double key_scoring(const InputSite& site, std::int64_t coarse, std::int64_t fine = 0) {
  if (site.column > 1) return random_normal(site);
  return static_cast<double>(site.column == 0 ? coarse : fine);
}

// Two columns hold the position, so that 8 bits of precision still tell 4096 keys apart.
template <int Sign>
double ramp(const InputSite& site) {
  return key_scoring(site, Sign * (site.row / 16 * 16), Sign * (site.row % 16));
}

// 6 nats in 64 keys is just past the 2^8 at which lazy rescaling usually acts.
template <int Sign>
double stairs(const InputSite& site) {
  return key_scoring(site, Sign * 3 * (site.row / 32));
}

double one_peak(const InputSite& site) { return key_scoring(site, site.row == 0 ? 0 : -8); }

// Column j of the output is then the weight of key j, times a code for the head and the sequence.
double position_code(const InputSite& site) {
  if (site.row % site.columns != site.column) return 0;
  const std::int64_t lap = site.row / site.columns;
  return std::ldexp(static_cast<double>(1 + (site.head + 3 * site.batch) % 7), lap % 4);
}

// dP and delta are then large and nearly equal, so an error in either survives their difference.
// Each row has its own size, so that they round differently.
double gradient_along_values(const InputSite& site) {
  InputSite row = site;
  row.column = -1;
  return (1 + random_fraction(row)) * (1 + random_normal(site) / 8);
}
double around_one(const InputSite& site) { return 1 + random_normal(site) / 2; }

// In turn: no key at all, none among the first 64, none beyond the first 64, and all of them.
bool in_gap(const InputSite& site) {
  const std::int64_t kind = site.row % 4;
  return kind == 0 || (kind == 1 && site.column < 64) || (kind == 2 && site.column >= 64);
}

double mask_with_gaps(const InputSite& site) { return in_gap(site) ? 0 : 1; }

double bias_with_gaps(const InputSite& site) {
  if (in_gap(site)) return -std::numeric_limits<double>::infinity();
  const bool lowest = site.row % 4 == 3 && site.column % 3 == 1;
  return lowest ? -format_of(site.type).max_finite : random_normal(site);
}

}  // namespace

std::vector<Family> sdpa_families() {
  const auto steered = [](Pattern k, Pattern v) {
    return decltype(Family::values){{"q", steering_query}, {"k", k}, {"v", v}};
  };
  return {
      {"position",
       "Q = 0 and V coded by key, head and sequence: reads back the keys that were seen",
       {{"q", zero}, {"v", position_code}}},
      {"rising", "Each key outscores the one before, so the last visible one dominates; coded V",
       steered(ramp<1>, position_code)},
      {"falling", "The first visible key dominates; coded V", steered(ramp<-1>, position_code)},
      {"stairs-up", "The row maximum climbs from tile to tile", steered(stairs<1>, random_normal)},
      {"stairs-down", "It falls from tile to tile", steered(stairs<-1>, random_normal)},
      {"long-tail", "One key 8 nats above all the others", steered(one_peak, random_normal)},
      {"aligned",
       "K, V and dO each share a direction, so that dP - delta and the sum for dQ cancel",
       {{"k", around_one}, {"v", around_one}, {"do", gradient_along_values}}},
      {"gaps",
       "The mask or bias hides whole rows, leading tiles and trailing tiles",
       {{"mask", mask_with_gaps}, {"bias", bias_with_gaps}}},
  };
}

}  // namespace ulpwise
