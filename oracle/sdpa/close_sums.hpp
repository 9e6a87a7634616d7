// The quick estimates bound a column's error by its largest |v|, and sum its floors in fp32. That
// says nothing of an output which is tiny beside its column, as where a peaked row reads a sparse
// V. These sums are in fp64 and from the final probabilities, so they hold at any size.
#pragma once

#include "oracle/budget/arithmetic.hpp"
#include "oracle/operation.hpp"

namespace ulpwise {

class CloseSums {
 public:
  CloseSums(std::int64_t rows, std::int64_t width, const Arithmetic& arithmetic);

  // `weights` has a row for each of `rows`, and `totals` holds their sums over all keys.
  void add_tile(Range rows, const Matrix& weights, std::span<const double> totals, const Matrix& v);

  // sum p |v|
  double magnitude(std::int64_t row, std::int64_t column) const { return magnitude_(row, column); }
  // Four sigmas, or the cap, of the rounded probabilities' term.
  double floor(std::int64_t row, std::int64_t column) const;

 private:
  const Arithmetic& arithmetic_;
  Matrix magnitude_, squares_, cap_;
};

}  // namespace ulpwise
