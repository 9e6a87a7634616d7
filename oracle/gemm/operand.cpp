#include "oracle/gemm/operand.hpp"

#include "oracle/numbers/load.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/vectorised.hpp"

namespace ulpwise {
namespace {

enum class Fold { subtract, multiply };

// `by` has one number, or one for each value.
ULPWISE_VECTORISED void fold(Fold how, std::span<double> values, std::span<const double> by) {
  const auto apply = [&](auto with) {
#pragma omp simd
    for (std::size_t j = 0; j < values.size(); ++j)
      values[j] = how == Fold::subtract ? values[j] - with(j) : values[j] * with(j);
  };
  if (by.size() == 1) return apply([only = by[0]](std::size_t) { return only; });
  apply([&](std::size_t j) { return by[j]; });
}

double cell_of(const BlockGrid& grid, std::int64_t batch, std::int64_t line, std::int64_t block) {
  const Shape& steps = grid.cells.strides();
  return load(grid.cells, batch * steps[0] + line / grid.height * steps[1] + block * steps[2]);
}

// Calls visit(how, grid, block, the steps of `part` that it covers, counted within `part`).
template <typename Visit>
void for_each_block(const Operand& operand, Range part, Visit visit) {
  part.first += operand.first_depth;
  const auto walk = [&](Fold how, const BlockGrid& grid) {
    for (std::int64_t block = part.first / grid.depth; block * grid.depth < part.end(); ++block) {
      const Range covered = Range{block * grid.depth, grid.depth}.within(part);
      if (covered.count > 0)
        visit(how, grid, block, Range{covered.first - part.first, covered.count});
    }
  };
  if (operand.zeros) walk(Fold::subtract, *operand.zeros);
  if (operand.block_scales) walk(Fold::multiply, *operand.block_scales);
}

}  // namespace

double Operand::smallest_normal() const {
  return block_scales || zeros || !is_floating(lines.type()) ? 0
                                                             : format_of(lines.type()).min_normal;
}

bool Operand::is_whole() const {
  return is_integer(lines.type()) && !block_scales && (!zeros || is_integer(zeros->cells.type()));
}

// Integers subtract exactly, and two factors of 24 bits multiply so.
bool Operand::is_rounded() const {
  const Type type = lines.type(), of_zeros = zeros ? zeros->cells.type() : type;
  if (zeros && (is_floating(type) || is_floating(of_zeros))) return true;
  return block_scales && (type == Type::int32 || of_zeros == Type::int32);
}

double Operand::line_scale(std::int64_t line) const {
  return line_scales ? cell_of(*line_scales, batch, line, 0) : 1;
}

void Operand::load_line(std::int64_t line, Range part, std::span<double> out) const {
  const Shape& strides = lines.strides();
  load(lines, line * strides[0] + part.first * strides[1], strides[1], out);
  for_each_block(*this, part,
                 [&](Fold how, const BlockGrid& grid, std::int64_t block, Range steps) {
                   const double by = cell_of(grid, batch, line, block);
                   fold(how, out.subspan(steps.first, steps.count), {&by, 1});
                 });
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
  const Shape& strides = lines.strides();
  if (strides[1] != 1) {
    load(transposed(lines, 0, 1), part, some_lines, out);
  } else {
    out.resize(part.count, some_lines.count);
    std::vector<double> line(part.count);
    for (std::int64_t j = 0; j < some_lines.count; ++j) {
      if (j + runs_ahead < some_lines.count) prefetch_line(some_lines.first + j + runs_ahead, part);
      load(lines, (some_lines.first + j) * strides[0] + part.first, 1, line);
      for (std::int64_t k = 0; k < part.count; ++k) out(k, j) = line[k];
    }
  }
  std::vector<double> by;
  for_each_block(
      *this, part, [&](Fold how, const BlockGrid& grid, std::int64_t block, Range steps) {
        by.resize(some_lines.count);
        const Shape& apart = grid.cells.strides();
        if (grid.height == 1) {
          load(grid.cells, batch * apart[0] + some_lines.first * apart[1] + block * apart[2],
               apart[1], by);
        } else {
          for (std::int64_t j = 0; j < some_lines.count; ++j)
            by[j] = cell_of(grid, batch, some_lines.first + j, block);
        }
        for (std::int64_t k = steps.first; k < steps.end(); ++k) fold(how, out.row(k), by);
      });
}

}  // namespace ulpwise
