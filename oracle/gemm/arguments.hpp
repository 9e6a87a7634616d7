// A GEMM's tensors and keys, checked, and as views that all have the same axes.
#pragma once

#include "oracle/gemm/activation.hpp"
#include "oracle/gemm/operand.hpp"

namespace ulpwise {

// An element of d.
struct Cell {
  std::int64_t batch = 0, row = 0, column = 0;
};

class GemmArguments {
 public:
  // For a resolved problem, which need not hold its outputs. Throws BadInput.
  explicit GemmArguments(const Problem& problem);
  void require_outputs(const Problem& problem) const;

  // With no depth when alpha is 0, unless `even_if_unused`.
  Operand a(std::int64_t batch, bool even_if_unused = false) const;
  Operand b(std::int64_t batch, bool even_if_unused = false) const;

  std::int64_t index_of(Cell at) const { return (at.batch * m + at.row) * n + at.column; }
  Cell cell_of(std::int64_t index) const { return {index / n / m, index / n % m, index % n}; }
  // Along M or along N.
  bool bias_grad_along_m() const { return bias_source == "a" || (bias_source == "d" && bias_on_m); }

  Shape d_shape;
  std::int64_t batches = 1, m = 0, n = 0, k = 0;
  double alpha = 1, beta = 0;
  double c_scale = 1, d_scale = 1, e_scale = 1;
  bool bias_on_m = false;
  std::string bias_source;
  Activation activation;
  // By batch, row and column. Absent where they are not read.
  std::optional<Tensor> c, bias, e, a_scale, b_scale;

 private:
  void read_operands(const Problem& problem);
  void read_scales(const Problem& problem, std::string_view name, bool of_a);
  Operand operand(const Tensor& all, const std::optional<Tensor>& scales, std::int64_t batch,
                  bool even_if_unused) const;

  std::optional<Tensor> a_, b_, a_blocks_, b_blocks_;  // By batch, line and depth.
  std::int64_t block_ = 32;
};

// A run of one row of such a view; `absent` throughout if there is none.
void load_cells(const std::optional<Tensor>& view, Cell first, double absent,
                std::span<double> out);
double load_cell(const std::optional<Tensor>& view, Cell at, double absent);

}  // namespace ulpwise
