#include "cases/inputs/site.hpp"

#include <cmath>
#include <numbers>

namespace ulpwise {

std::uint64_t stream_of(std::int64_t seed, std::string_view name) {
  std::uint64_t stream = split_mix(seed);
  for (const unsigned char letter : name) stream = split_mix(stream + letter);
  return stream;
}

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
