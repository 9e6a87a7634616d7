// The two passes over V that one row's budget needs. Each is cut into runs of keys, for threads
// that have nothing else to do.
#pragma once

#include "oracle/sdpa/weights.hpp"

namespace ulpwise {

// A row of V, or zeros for no key.
void load_or_clear(const MeanInputs& inputs, std::int64_t key, std::span<double> v);

// For each column of V, in the order of the keys.
struct ColumnSums {
  explicit ColumnSums(std::int64_t width = 0) : all(10, width, 0) {}

  Matrix all;
  double* sum = all.row(0).data();
  double* lowest = all.row(1).data();
  double* highest = all.row(2).data();
  double* magnitude = all.row(3).data();
  double* widest = all.row(4).data();
  double* segment_sum = all.row(5).data();
  double* segment_magnitude = all.row(6).data();
  double* largest = all.row(7).data();  // Of the finite |v|.
  // The sum of the other v, whose weights are all positive.
  double* non_finite = all.row(8).data();
  double* subnormal = all.row(9).data();  // sum p |v| over the subnormal v.
};

ColumnSums sum_columns(const MeanInputs& inputs, std::span<const double> p,
                       const Arithmetic& arithmetic);

// For each column, in the order of the weights, and in units of its sum p |v| so that no square
// leaves the range. A probability's error reaches o times v if the denominator was summed before
// the rounding, and times v - o if after.
struct ColumnErrors {
  explicit ColumnErrors(std::int64_t width = 0) : all(12, width, 0) {}

  Matrix all;
  double* inverse_unit = all.row(0).data();
  double* farthest = all.row(1).data();  // Of |v - o|, once errors are not small.
  double* bin = all.row(2).data();
  double* centred_bin = all.row(3).data();

  // The rows from here on are sums over the keys.
  static constexpr std::int64_t first_sum = 4;
  double* moved = all.row(4).data();  // Squares while errors are small, and then a plain sum.
  double* squares = all.row(5).data();
  double* centred_squares = all.row(6).data();
  double* cross = all.row(7).data();  // Each pair within a bin, once.
  double* centred_cross = all.row(8).data();
  double* worst = all.row(9).data();
  double* centred_worst = all.row(10).data();
  double* vanished = all.row(11).data();
};

ColumnErrors measure_columns(const MeanInputs& inputs, const Weights& weights,
                             const ColumnSums& sums);

}  // namespace ulpwise
