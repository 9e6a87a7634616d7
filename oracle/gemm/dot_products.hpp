// A block of dot products in fp64, and what a kernel may lose in computing each.
#pragma once

#include "oracle/budget/sum.hpp"
#include "oracle/gemm/operand.hpp"

namespace ulpwise {

// What the kernel does with a sum besides forming it.
struct SumContext {
  double addend = 0;   // The magnitude of what the accumulator may start from.
  bool exact = false;  // Whether every partial sum is exact, in any order.
};

class DotProducts {
 public:
  // The lines `rows` of `a` with the lines `columns` of `b`. Below, i and j count within those.
  DotProducts(Operand a, Operand b, std::vector<std::int64_t> rows, Range columns,
              const Arithmetic& arithmetic, Working working);

  Bounded value(std::int64_t i, std::int64_t j) const;
  Sum facts(std::int64_t i, std::int64_t j) const;

  Budget budget(std::int64_t i, std::int64_t j, const SumContext& context) const;
  // Never narrower: also finds the products that round alike, at the price of a pass over them.
  Budget close_budget(std::int64_t i, std::int64_t j, const SumContext& context) const;

 private:
  struct Segment;
  void add_segment(Segment& segment);
  void add_conversion_losses(const Segment& segment);
  Budget budget_of(const Sum& sum, std::int64_t i, std::int64_t j, bool exact) const;

  Operand a_, b_;
  std::vector<std::int64_t> rows_;
  Range columns_;
  const Arithmetic& arithmetic_;
  Working working_;
  double roundings_ = 0;  // The most that any product passes through in fp64.
  std::vector<double> row_quantum_, column_quantum_;
  Matrix sum_, lowest_, highest_, magnitude_, widest_segment_;
  Matrix flushed_, tf32_squares_;  // Empty unless the contract calls for them.
};

}  // namespace ulpwise
