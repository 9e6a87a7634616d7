// Where much of a patch fails the screen, full budgets would cost many times the check. A survey
// takes every budget to be the same multiple of its floor, and so estimates what is off.
#pragma once

#include "oracle/judge/screen.hpp"
#include "oracle/judge/tally.hpp"

namespace ulpwise {

// Whether no closer reference could excuse that error.
inline bool is_plainly_off(double error, double radius, double budget) {
  return error > 1024 * (radius + budget);
}

// A line with elements that did not pass the screen.
struct StrainedLine {
  std::int64_t row = 0;
  std::vector<double> got, inner_errors;
  Screened screened;
};

struct Strain {
  std::int64_t column = -1;  // Of the element that is farthest beyond its floor; -1 for none.
  double floors = -1;        // Its inner error, in floors.
  // Whether the estimates say too little of some element that did not pass.
  bool has_unknowns = false;
};

// With `trusts_zeros`, a floor of zero is taken for exact arithmetic, and not as unknown.
Strain strain_of(const StrainedLine& line, const Estimates& estimates, const Format& format,
                 bool trusts_zeros = false);

// Adds the line's elements that did not pass, with budgets of `multiple` times their floors.
void survey(const StrainedLine& strained, const Line& line, const Estimates& estimates,
            double multiple, Tally& tally);

}  // namespace ulpwise
