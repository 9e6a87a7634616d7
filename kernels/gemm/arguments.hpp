#pragma once

#include "device/machine.hpp"
#include "kernels/hooks.hpp"
#include "kernels/tensors/view.hpp"

namespace ulpwise::device {

// A workgroup computes a square tile of D of this size.
constexpr int gemm_tile = 32;
constexpr int tile_elements = gemm_tile * gemm_tile;

enum class Activation { none, relu, gelu_tanh, gelu_erf, silu, drelu, dgelu_tanh, dgelu_erf };
enum class Reduction { linear, tree, atomic, parallel };

// One plan serves every schedule. The first `whole_tiles` tiles are work items by themselves. The
// iterations of the others, numbered tile after tile, are cut evenly into `ranges` more items.
struct WorkPlan {
  Index tiles, iterations;  // Each tile has that many, of `depth` elements of K.
  Index depth;
  Index whole_tiles, ranges;
  Index workgroups;
  bool from_queue;  // Or else a workgroup strides over the items.
  Reduction reduction;

  constexpr Index items() const { return whole_tiles + ranges; }
  constexpr Index cut_tiles() const { return tiles - whole_tiles; }
  // These two count iterations from the first tile that is cut.
  constexpr Index start_of(Index range) const { return range * cut_tiles() * iterations / ranges; }
  constexpr Index range_of(Index iteration) const {
    return ((iteration + 1) * ranges - 1) / (cut_tiles() * iterations);
  }
};

// A number for each block of an operand: so many of its lines, and so many steps along K.
struct BlockView {
  View view;  // By batch, line and depth.
  Index height = 1, depth = 1;
};

struct OperandView {
  View values;  // By batch, row or column of D, and k.
  BlockView zeros, scales;
  View global_scale;
  Index lines;
  bool pairs_along_k;  // Or else neighbouring lines would share a byte, if it were packed.
};

struct GemmArguments {
  OperandView a, b;
  View c, d, e, bias, a_scale, b_scale;  // By batch, row and column.
  View c_scale, d_scale, e_scale;
  View m_offsets, k_offsets;
  Index m, n, k, groups;
  Type multiplied;  // fp16, bf16 or fp32: one that holds both operands, less their zero points.
  // Whether a sum is an int32, which travels in a float's bits; and whether D is formed in
  // integers.
  bool integer_sums, integer_epilogue;
  float alpha, beta;
  Activation activation;
  bool drops_nan, saturates;
  WorkPlan plan;

  // The workspace. All but the partial sums start as zeros, and are zeros again after each launch.
  unsigned* ticket;
  unsigned* flags;  // One for each range; under the atomic reduction, a count for each cut tile.
  float*
      partials;  // Two tiles for each range; under the atomic reduction, zeros for each cut tile.
  unsigned* stalled;
};

struct QuantiseArguments {
  const float* values;  // D before it is quantised, packed.
  View d, scales;       // By batch, row, and column or block.
  Index batches, m, n, width;
  float least_amax;
  bool rounds_down;
};

constexpr Hook count_blocks_from_zero = own_hook(0), block_scale_row = own_hook(1),
               scale_ragged_block = own_hook(2), scale_after_product = own_hook(3),
               zero_point_shift = own_hook(4), nibble_order = own_hook(5), group_edge = own_hook(6),
               count_empty_group = own_hook(7), divide_by_stored_scale = own_hook(8);

void launch_gemm(const GemmArguments& arguments, const Machine& machine, const Defect& defect,
                 void* stream);
void launch_quantise(const QuantiseArguments& arguments, const Machine& machine,
                     const Defect& defect, void* stream);

}  // namespace ulpwise::device
