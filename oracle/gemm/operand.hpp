// One matrix of one batch of a GEMM, with its block scales folded in.
#pragma once

#include <ulpwise/tensor.hpp>

#include <optional>

#include "oracle/numbers/matrix.hpp"

namespace ulpwise {

struct Operand {
  Tensor lines;                        // M,K or N,K.
  std::optional<Tensor> block_scales;  // M or N, blocks.
  std::int64_t block = 0;

  std::int64_t depth() const { return lines.shape()[1]; }
  // Under it the kernel holds an element as a subnormal. Not tracked through block scales.
  double smallest_normal() const { return block_scales ? 0 : format_of(lines.type()).min_normal; }

  void load_line(std::int64_t line, Range part, std::span<double> out) const;
  void prefetch_line(std::int64_t line, Range part) const;
  void load_lines(std::span<const std::int64_t> some_lines, Range part, Matrix& out) const;
  std::vector<double> whole_line(std::int64_t line) const;
  // With a row for each step along K.
  void load_transposed(Range some_lines, Range part, Matrix& out) const;
};

}  // namespace ulpwise
