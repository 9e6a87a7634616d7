// Adds up the sources that reach each element of a tile of an output.
#pragma once

#include "oracle/formula/sources.hpp"
#include "oracle/operation.hpp"

namespace ulpwise::engine {

// Rows are the places along all the axes but the last.
class TileBudgets {
 public:
  TileBudgets(const Box& box, AxisSet axes, Errors errors);

  // As in Estimates.
  Array floors() const;
  // Sets the budget and the group.
  void fill(Expectation& expected, std::int64_t row, std::int64_t column);

 private:
  const double* place_in(const Array& array, std::int64_t row, std::int64_t column) const;
  // Adds up the budgets of a run of one row.
  void go_to(std::int64_t row, std::int64_t column);

  Box box_;
  AxisSet axes_;
  Order outer_;
  int last_;
  Errors errors_;  // By origin.
  std::int64_t row_ = -1;
  Range run_;
  Matrix totals_;  // For each element of the run.
};

}  // namespace ulpwise::engine
