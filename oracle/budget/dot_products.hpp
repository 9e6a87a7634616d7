// A block of dot products in fp64, and what a kernel may lose in computing each.
#pragma once

#include "oracle/budget/arithmetic.hpp"
#include "oracle/budget/budget.hpp"
#include "oracle/numbers/matrix.hpp"

namespace ulpwise {

struct Operand {
  Matrix values;
  // The magnitude below which the kernel holds them as subnormals; 0 if it never does.
  double smallest_normal = 0;
};

// What the kernel does with the sum besides forming it.
struct SumContext {
  double addend = 0;   // The magnitude of what the accumulator may start from.
  bool exact = false;  // Whether every partial sum is exact, in any order.
  double effective_steps = 0;  // Where the caller knows that products round alike.
};

class DotProducts {
 public:
  // Every row of `a` with every column of `b`. With `sampled`, the running sum is tracked along K;
  // without, one cheaper bound covers every order of summation.
  DotProducts(Operand a, Operand b, const Arithmetic& arithmetic, Working working, bool sampled);

  Bounded value(std::int64_t i, std::int64_t j) const;
  // sum |a b|
  double magnitude(std::int64_t i, std::int64_t j) const { return magnitude_(i, j); }
  // A power of two that divides every product.
  double quantum(std::int64_t i, std::int64_t j) const;

  Budget budget(std::int64_t i, std::int64_t j, const SumContext& context = {}) const;
  // Never narrower: also finds the products that round alike, at the price of a pass over them.
  Budget close_budget(std::int64_t i, std::int64_t j, SumContext context) const;

 private:
  void sum_segments(std::int64_t length);
  void measure_conversions();
  double partial_sum_bound(std::int64_t i, std::int64_t j, const SumContext& context) const;

  Operand a_, b_;
  Arithmetic arithmetic_;
  Working working_;
  std::int64_t roundings_ = 0;  // The most that any product passes through in fp64.
  std::vector<double> row_quantum_, column_quantum_;
  Matrix sum_, magnitude_, swing_, widest_segment_;
  Matrix flushed_, tf32_squares_;  // Empty unless the contract calls for them.
};

}  // namespace ulpwise
