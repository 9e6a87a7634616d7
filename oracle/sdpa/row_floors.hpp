// The floors of many rows of attention, from two more products in fp32 beside each tile's P V.
#pragma once

#include "oracle/budget/arithmetic.hpp"
#include "oracle/operation.hpp"

namespace ulpwise {

class RowFloors {
 public:
  RowFloors(std::int64_t rows, std::int64_t width, const Arithmetic& arithmetic);

  // `weights` has a row for each of `rows`.
  void add_tile(Range rows, const Matrix& weights, const Matrix& v);
  // As its weights are, at a new maximum.
  void rescale(std::int64_t row, double factor);
  // From its values and radii, for a row of so many `steps` whose weights `scale` normalises.
  void finish(std::int64_t row, std::int64_t steps, double scale, RowEstimates out) const;

 private:
  struct Sizes {
    NarrowMatrix sizes, squares;
    void set(const Matrix& x);
  };

  const Arithmetic& arithmetic_;
  Sizes sums_;  // sum p |v| and sum p^2 v^2
  Sizes of_weights_, of_v_;
};

}  // namespace ulpwise
