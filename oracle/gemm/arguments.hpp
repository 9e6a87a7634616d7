// A GEMM's tensors and keys, checked, and as views that all have the same axes. A group is a batch
// that has only some of the rows, or some of K.
#pragma once

#include "oracle/gemm/activation.hpp"
#include "oracle/gemm/operand.hpp"
#include "oracle/gemm/output_blocks.hpp"

namespace ulpwise {

// An element of d.
struct Cell {
  std::int64_t batch = 0, row = 0, column = 0;
};

enum class Grouping { none, by_rows, by_depth };

class GemmArguments {
 public:
  // For a resolved problem, which need not hold its outputs. Throws BadInput.
  explicit GemmArguments(const Problem& problem);
  void require_outputs(const Problem& problem) const;

  // With no depth when alpha is 0, unless `even_if_unused`.
  Operand a(std::int64_t batch, bool even_if_unused = false) const;
  Operand b(std::int64_t batch, bool even_if_unused = false) const;

  std::int64_t index_of(Cell at) const { return row_index(at) * n + at.column; }
  // Among all the rows of d.
  std::int64_t row_index(Cell at) const {
    return grouping == Grouping::by_rows ? at.row : at.batch * m + at.row;
  }
  Cell cell_of(std::int64_t index) const { return {index / n / m, index / n % m, index % n}; }
  // Along M or along N.
  bool bias_grad_along_m() const { return bias_source == "a" || (bias_source == "d" && bias_on_m); }

  // The operands of every batch, whose `lines` are by batch, line and depth.
  Operand all_a{Tensor(Type::fp32, {})}, all_b = all_a;
  Shape d_shape, batch_shape;
  std::int64_t batches = 1, m = 0, n = 0, k = 0;
  Grouping grouping = Grouping::none;
  std::vector<Range> groups;  // Of rows, or of K.
  double alpha = 1, beta = 0;
  double c_scale = 1, d_scale = 1, e_scale = 1;
  bool bias_on_m = false;
  // Whether d is of an integer type, and everything that leads to it is a whole number.
  bool is_whole = false;
  std::string bias_source;
  Activation activation;
  // By batch, row and column. Absent where they are not read.
  std::optional<Tensor> c, bias, e, a_scale, b_scale;
  std::optional<OutputBlocks> d_blocks;

 private:
  void read_operands(const Problem& problem);
  void read_groups(const Problem& problem);
  void read_quantisation(const Problem& problem, bool of_a);
  BlockGrid grid_of(const Problem& problem, const std::string& name, bool of_a) const;
  Operand operand(Operand all, std::int64_t batch, bool even_if_unused) const;
};

// A run of one row of such a view; `absent` throughout if there is none.
void load_cells(const std::optional<Tensor>& view, Cell first, double absent,
                std::span<double> out);
double load_cell(const std::optional<Tensor>& view, Cell at, double absent);

// A key that counts the elements along one side of a block; required if `if_unset` is 0. Throws
// BadInput.
std::int64_t block_side(const Problem& problem, std::string_view key, std::int64_t if_unset);

}  // namespace ulpwise
