// A block of dot products to some 60 bits, for an fp64 output, at the price of three products.
#pragma once

#include "oracle/gemm/operand.hpp"

namespace ulpwise {

// Some lines of an operand, and a bound on each one's norm.
struct NormedLines {
  const Operand& operand;
  std::span<const double> norms;
};

struct RefinedSums {
  RefinedSums(NormedLines a, std::span<const std::int64_t> rows, NormedLines b, Range columns);

  Matrix high, low;
  double radius_per_norms = 0;  // Times the norms of the row and the column.
};

}  // namespace ulpwise
