#pragma once

#include <ulpwise/oracle.hpp>

#include <functional>
#include <ostream>
#include <random>

namespace ulpwise {

inline void PrintTo(Outcome outcome, std::ostream* stream) { *stream << name_of(outcome); }

// value(row-major index) in each element.
inline Tensor filled(Type type, Shape shape, const std::function<double(std::int64_t)>& value) {
  Tensor tensor(type, std::move(shape));
  for (std::int64_t i = 0; i < tensor.size(); ++i)
    tensor.set(i, value(i), {.saturate = bytes_per_element(type) == 1});
  return tensor;
}

inline Tensor constant(Type type, Shape shape, double value) {
  return filled(type, std::move(shape), [=](std::int64_t) { return value; });
}

// The same numbers with any standard library.
class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  std::int64_t below(std::int64_t count) { return static_cast<std::int64_t>(engine_() % count); }
  bool one_in(std::int64_t count) { return below(count) == 0; }
  double fraction() { return static_cast<double>(engine_() >> 11) * 0x1p-53; }
  double normal() { return 2 * (fraction() + fraction() + fraction()) - 3; }
  template <typename T>
  T among(std::initializer_list<T> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }

  Tensor normal(Type type, Shape shape, double spread = 1, double mean = 0) {
    return filled(type, std::move(shape), [&](std::int64_t) { return mean + spread * normal(); });
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace ulpwise
