// The quick element test of one line: against an estimate, and a floor of the budget.
#pragma once

#include "oracle/judge/holding.hpp"
#include "oracle/judge/output_cast.hpp"
#include "oracle/operation.hpp"

namespace ulpwise {

struct Screened {
  std::int64_t passed = 0;
  // Of those that passed:
  double max_error = 0;
  double sizes = 0;
  double loosest = 0;  // The widest floor that lets its own value be plainly wrong.
};

// Gives each other element about its inner error, or infinity where that is not a number.
Screened screen(std::span<const double> got, const Estimates& estimates, std::int64_t row,
                const OutputCast& cast, SizeRule size_of, std::span<double> inner_errors);
// For those cells of one row that did not pass, once their floors are higher.
void screen_again(std::span<const double> got, const Estimates& estimates,
                  std::span<const Cell> cells, const OutputCast& cast, SizeRule size_of,
                  std::span<double> inner_errors, Screened& screened);

}  // namespace ulpwise
