// A block of dot products in fp64, and what a kernel may lose in computing each.
#pragma once

#include <map>

#include "oracle/gemm/magnitudes.hpp"
#include "oracle/gemm/refined_sums.hpp"
#include "oracle/operation.hpp"

namespace ulpwise {

// What the kernel does with a sum besides forming it.
struct SumContext {
  double addend = 0;   // The magnitude of what the accumulator may start from.
  bool exact = false;  // Whether every partial sum is exact, in any order.
};

// Rows of a matrix, rising, and those of them whose budgets will all be asked for.
struct ChosenRows {
  std::vector<std::int64_t> all, studied;
};

// Its functions cache, so it serves one thread.
class DotProducts {
 public:
  // The lines `rows` of `a` with the lines `columns` of `b`. Below, i and j count within those.
  DotProducts(Operand a, Operand b, ChosenRows rows, Range columns, const Arithmetic& arithmetic);
  DotProducts(const DotProducts&) = delete;
  DotProducts& operator=(const DotProducts&) = delete;

  // From the sums alone. The floor is 0 wherever the kernel's sum may be exact.
  void estimate(std::int64_t i, RowEstimates out) const;
  // Floors that hold even where the sum is exact, from the rounding of dequantised operands.
  void write_dequantising_floors(std::int64_t i, std::span<double> out) const;
  // The least that a budget gains from each unit that its accumulator may start from.
  double floor_rate() const { return floor_rate_; }

  // Whether a kernel sums integers, which is exact. The facts are then those of that one number.
  bool are_whole() const { return are_whole_; }
  Bounded value(std::int64_t i, std::int64_t j) const;
  struct Wide {
    long double value;
    double radius;
  };
  // Not finite where a line's norm is near an end of fp64's range, or its elements are rounded.
  Wide refined(std::int64_t i, std::int64_t j) const;
  Sum facts(std::int64_t i, std::int64_t j) const;

  Budget budget(std::int64_t i, std::int64_t j, const SumContext& context) const;
  // Never narrower: also finds the products that round alike, at the price of a pass over them.
  Budget close_budget(std::int64_t i, std::int64_t j, const SumContext& context) const;

 private:
  template <typename Visit>
  void for_each_segment(Range columns, Visit visit) const;
  Magnitudes measured(std::vector<std::int64_t> rows, Range columns) const;
  ProductSizes sizes_at(std::int64_t i, std::int64_t j) const;
  const std::vector<double>& whole_column(std::int64_t j) const;
  Sum of_products(std::int64_t i, std::int64_t j) const;
  Sum in_context(std::int64_t i, std::int64_t j, const SumContext& context) const;
  Term dequantising_term(std::int64_t i, std::int64_t j) const;
  Budget budget_of(const Sum& sum, std::int64_t i, std::int64_t j, bool exact) const;

  Operand a_, b_;
  std::vector<std::int64_t> rows_;
  Range columns_;
  const Arithmetic& arithmetic_;
  double dequantised_roundoff_;  // Of both operands together.
  bool are_whole_;
  double roundings_ = 0;  // The most that any product passes through in fp64.
  double floor_rate_ = 0;
  Matrix sum_, lowest_, highest_;
  std::vector<double> row_norms_, column_norms_;
  std::vector<double> row_bits_, column_bits_;  // The lowest among each line's first elements.
  // The studied rows are measured at once. Other elements are measured one by one as they are
  // asked for, until it is cheaper to measure all.
  std::vector<std::int64_t> places_;  // Of each row among the studied ones, or -1.
  Magnitudes of_studied_;
  mutable std::map<std::pair<std::int64_t, std::int64_t>, ProductSizes> of_single_;
  mutable std::optional<Magnitudes> of_all_;
  mutable std::optional<RefinedSums> refined_;
  // Reading one from a row-major B misses the cache at every step.
  mutable std::map<std::int64_t, std::vector<double>> whole_columns_;
};

}  // namespace ulpwise
