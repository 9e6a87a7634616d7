#pragma once

#include "kernels/device/machine.hpp"
#include "kernels/device/view.hpp"
#include "kernels/hooks.hpp"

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

struct GemmArguments {
  View a, b;                             // By batch, row or column of D, and k.
  View c, d, e, bias, a_scale, b_scale;  // By batch, row and column.
  View c_scale, d_scale, e_scale;
  Index m, n, k;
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

void launch_gemm(const GemmArguments& arguments, const Machine& machine, const Defect& defect,
                 void* stream);

}  // namespace ulpwise::device
