// What the budgets of some dot products need beyond their sums. It costs half as much again.
#pragma once

#include "oracle/budget/sum.hpp"
#include "oracle/gemm/operand.hpp"

namespace ulpwise {

struct ProductSizes {
  double magnitude = 0;       // sum |a b|
  double widest_segment = 0;  // The largest such sum over one segment.
  double quantum = 0;         // As in Sum.
  double flushed = 0;         // sum |a b| where either is subnormal, if the contract flushes.
  double tf32_squares = 0;    // sum (ulp(a) b)^2 + (a ulp(b))^2, if it converts.
  double split = 0;           // As split_loss() gives it, if it splits.
};

class Magnitudes {
 public:
  // The lines `rows` of `a` with `columns` lines of `b`. The operands must outlive it.
  Magnitudes(const Operand& a, const Operand& b, std::vector<std::int64_t> rows,
             std::int64_t columns, const Arithmetic& arithmetic);

  // `b` holds those lines over the next segment of K, with a row for each step.
  void add_segment(Range part, const Matrix& b);
  ProductSizes at(std::int64_t i, std::int64_t j) const;

 private:
  void add_conversion_losses(const Matrix& b);

  const Operand &a_, &b_;
  std::vector<std::int64_t> rows_;
  const Arithmetic& arithmetic_;
  std::vector<double> row_quantum_, column_quantum_;
  Matrix magnitude_, widest_segment_;
  Matrix flushed_, tf32_squares_, split_;  // Empty unless the contract calls for them.
  // The memory for one segment, kept for the next.
  Matrix a_values_;
  NarrowMatrix a_sizes_, b_sizes_, sizes_;
};

}  // namespace ulpwise
