#pragma once

#include <initializer_list>
#include <iterator>

#include "oracle/numbers/scrambled.hpp"

namespace ulpwise {

// A seeded run of random choices, the same with any standard library.
class Draws {
 public:
  explicit Draws(std::uint64_t seed) : state_(scrambled(seed)) {}

  std::int64_t below(std::int64_t count) { return static_cast<std::int64_t>(next() % count); }
  double fraction() { return static_cast<double>(next() >> 11) * 0x1p-53; }
  bool chance(double probability) { return fraction() < probability; }
  double sign() { return chance(0.5) ? -1 : 1; }
  template <typename Items>
  auto one_of(const Items& items) {
    return *std::next(items.begin(), below(std::ssize(items)));
  }
  double among(std::initializer_list<double> levels) { return one_of(levels); }

 private:
  std::uint64_t next() { return scrambled(++state_); }

  std::uint64_t state_;
};

}  // namespace ulpwise
