#include "oracle/gemm/operand.hpp"

#include "oracle/numbers/load.hpp"
#include "oracle/numbers/row_math.hpp"
#include "oracle/problem/shape.hpp"

namespace ulpwise {

// Both factors have 24 bits at most, so their products are exact.
void Operand::load_line(std::int64_t line, Range part, std::span<double> out) const {
  const Shape& strides = lines.strides();
  load(lines, line * strides[0] + part.first * strides[1], strides[1], out);
  if (!block_scales) return;
  const Shape& steps = block_scales->strides();
  for (std::int64_t index = part.first / block; index * block < part.end(); ++index) {
    const Range covered = Range{index * block, block}.within(part);
    multiply_by(out.subspan(covered.first - part.first, covered.count),
                load(*block_scales, line * steps[0] + index * steps[1]));
  }
}

void Operand::prefetch_line(std::int64_t line, Range part) const {
  const Shape& strides = lines.strides();
  prefetch(lines, line * strides[0] + part.first * strides[1], strides[1], part.count);
}

void Operand::load_lines(std::span<const std::int64_t> some_lines, Range part, Matrix& out) const {
  out.resize(std::ssize(some_lines), part.count);
  for (std::int64_t i = 0; i < out.rows(); ++i) {
    if (i + runs_ahead < out.rows()) prefetch_line(some_lines[i + runs_ahead], part);
    load_line(some_lines[i], part, out.row(i));
  }
}

std::vector<double> Operand::whole_line(std::int64_t line) const {
  std::vector<double> values(depth());
  load_line(line, {0, depth()}, values);
  return values;
}

void Operand::load_transposed(Range some_lines, Range part, Matrix& out) const {
  if (!block_scales && lines.strides()[1] != 1) {
    return load(transposed(lines, 0, 1), part, some_lines, out);
  }
  out.resize(part.count, some_lines.count);
  std::vector<double> line(part.count);
  for (std::int64_t j = 0; j < some_lines.count; ++j) {
    if (j + runs_ahead < some_lines.count) prefetch_line(some_lines.first + j + runs_ahead, part);
    load_line(some_lines.first + j, part, line);
    for (std::int64_t k = 0; k < part.count; ++k) out(k, j) = line[k];
  }
}

}  // namespace ulpwise
