// A GEMM's tensors and keys, checked. A group is a batch that has only some of the rows, or some of
// K.
#pragma once

#include <ulpwise/problem.hpp>

#include <optional>

#include "oracle/numbers/matrix.hpp"

namespace ulpwise {

enum class Grouping { none, by_rows, by_depth };

// A number for each block of an operand: so many lines, and so many steps along K.
struct BlockGrid {
  std::int64_t height = 1, depth = 1;
};

struct Quantisation {
  std::optional<BlockGrid> zeros, block_scales;
  std::optional<BlockGrid> line_scales;  // These multiply the finished sums.
  std::optional<Type> dequantised_to;    // By a kernel that dequantises the operand.
};

// How d is quantised by block. Each run of `width` elements of a row is divided by its scale, which
// is the run's largest magnitude over that of d's type, as the scales' type stores it.
struct OutputBlocks {
  explicit OutputBlocks(const Problem& problem);

  std::int64_t width;
  Type scale_type;
  bool rounds_down;   // An e8m0 scale otherwise rounds up. Other types round to nearest.
  double least_amax;  // A block's largest magnitude is taken to be no less.
  double divisor;     // The ideal scale is that magnitude over this.
};

class GemmArguments {
 public:
  // For a resolved problem, which need not hold its outputs. Throws BadInput.
  explicit GemmArguments(const Problem& problem);

  // Along M or along N.
  bool bias_grad_along_m() const { return bias_source == "a" || (bias_source == "d" && bias_on_m); }

  Quantisation of_a, of_b;
  Shape batch_shape;
  std::int64_t batches = 1, m = 0, n = 0, k = 0;
  Grouping grouping = Grouping::none;
  std::vector<Range> groups;  // Of rows, or of K.
  double alpha = 1, beta = 0;
  bool bias_on_m = false;
  bool is_gradient = false;  // The activation, which then reads e.
  std::string bias_source;
  std::optional<OutputBlocks> d_blocks;

 private:
  void read_operands(const Problem& problem);
  void read_groups(const Problem& problem);
  Quantisation quantisation_of(const Problem& problem, const std::string& name) const;
  BlockGrid grid_of(const Problem& problem, const std::string& name) const;
};

}  // namespace ulpwise
