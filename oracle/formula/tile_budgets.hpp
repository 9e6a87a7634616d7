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
  void write_floors(Matrix& floors) const;
  // Sets the budget and the group.
  void fill(Expectation& expected, std::int64_t row, std::int64_t column);

 private:
  struct Cursor {
    const double* start = nullptr;
    std::int64_t step = 0;
    double operator[](std::int64_t column) const {
      return start == nullptr ? 0 : start[column * step];
    }
  };
  struct ShareRow {
    Cursor factor, sigma, drift, worst, lean, key;
  };
  void go_to(std::int64_t row);

  Box box_;
  AxisSet axes_;
  Errors errors_;  // By origin.
  std::int64_t row_ = -1;
  std::vector<ShareRow> rows_;
};

}  // namespace ulpwise::engine
