// One matrix of one batch or group of a GEMM, with its zero points and block scales folded in.
#pragma once

#include <ulpwise/tensor.hpp>

#include <optional>

#include "oracle/numbers/matrix.hpp"

namespace ulpwise {

// A number for each block of an operand: so many lines, and so many steps along K.
struct BlockGrid {
  Tensor cells;  // By batch, line and depth.
  std::int64_t height = 1, depth = 1;
};

struct Operand {
  Tensor lines;  // M,K or N,K.
  // Where `lines` lie in the whole operand, over which the grids run.
  std::int64_t batch = 0, first_depth = 0;
  std::optional<BlockGrid> zeros, block_scales;
  // These two multiply the finished sums, and are not folded in.
  std::optional<BlockGrid> line_scales;
  double global_scale = 1;
  // What a kernel that dequantises the operand rounds it to.
  std::optional<Type> dequantised_to;

  std::int64_t depth() const { return lines.shape()[1]; }
  // Under it the kernel holds an element as a subnormal. Not tracked through block scales.
  double smallest_normal() const;
  bool is_whole() const;
  // Whether its elements may have been rounded in fp64, twice each at most.
  bool is_rounded() const;
  double line_scale(std::int64_t line) const;

  void load_line(std::int64_t line, Range part, std::span<double> out) const;
  void prefetch_line(std::int64_t line, Range part) const;
  void load_lines(std::span<const std::int64_t> some_lines, Range part, Matrix& out) const;
  std::vector<double> whole_line(std::int64_t line) const;
  // With a row for each step along K.
  void load_transposed(Range some_lines, Range part, Matrix& out) const;
};

}  // namespace ulpwise
