// The quick test of one element, on the CPU or on a GPU.
#pragma once

#include "oracle/numbers/format.hpp"

namespace ulpwise {

// A value is plainly wrong when it is off by this share of its size.
constexpr double plainly_wrong = 0.5;

// In place of the inner error of an element that is surely within budget.
constexpr double passes_screen = -1;

// An error in a logarithm is a factor, so its size is 1, until it is too large for a type to hold
// it that closely.
struct SizeRule {
  explicit SizeRule(bool logarithm = false)
      : least(logarithm ? 1 : 0), rate(logarithm ? 1.0 / 16 : 1) {}
  ULPWISE_SHARED double operator()(double value) const { return least + rate * std::abs(value); }

  double least, rate;
};

struct ElementScreen {
  struct Result {
    bool passes;
    double error, inner_error, size, loose_floor;
  };

  ElementScreen() = default;
  ElementScreen(const Format& format, bool may_truncate, SizeRule size_of)
      : lowest(format.min_normal),
        highest(format.max_finite),
        u(format.unit_roundoff),
        toward_zero(may_truncate ? 2 * u : u),
        size_of(size_of) {}

  ULPWISE_SHARED Result operator()(double got, double value, double radius, double floor) const {
    const double error = std::abs(got - value);
    const double nearest_zero = std::abs(value) - radius;
    const bool is_smaller = std::abs(got) < nearest_zero;
    double size = is_smaller ? std::abs(got) : nearest_zero;
    size = size > lowest ? size : lowest;
    size = size < highest ? size : highest;
    const double of_cast = binade(size) * (is_smaller ? toward_zero : u);
    const bool passes = error + 1.001 * radius < (of_cast + floor) * (1 - 0x1p-30);
    const double beyond = error > of_cast ? error - of_cast : 0, own = size_of(value);
    return {.passes = passes,
            .error = passes ? error : 0,
            .inner_error = passes             ? passes_screen
                           : error < infinity ? beyond
                                              : infinity,
            .size = passes ? own : 0,
            .loose_floor = (passes & (floor > plainly_wrong * own)) ? floor : 0};
  }

  double lowest = 0, highest = 0, u = 0, toward_zero = 0;
  SizeRule size_of;
};

}  // namespace ulpwise
