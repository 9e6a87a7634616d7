// Which rows, columns and depths a tile covers. Offsets lie on the device, so the host plans for
// the most tiles that any could need, and the spare ones are empty.
#pragma once

#include "kernels/gemm/arguments.hpp"
#include "kernels/tensors/memory.hpp"

namespace ulpwise::device {

struct TilePlace {
  Index batch, first_row, end_row, first_column, first_depth, end_depth;
};

template <typename Hooks>
ULPWISE_DEVICE TilePlace place_of_tile(const GemmArguments& a, const Hooks& hooks, Index tile) {
  const Index across = steps_in(a.n, gemm_tile), down = steps_in(a.m, gemm_tile);
  Index band = tile / across;
  TilePlace place{band / down, band % down * gemm_tile, a.m, tile % across * gemm_tile, 0, a.k};
  const auto edge = [&](const View& offsets, Index group, Index total) {
    Index at = load_index(offsets, offsets.offset(group));
    if (group > 0) at = hooks.index(group_edge, at);
    return at < 0 ? 0 : at < total ? at : total;
  };
  if (a.k_offsets) {
    place.first_depth = edge(a.k_offsets, place.batch, a.k);
    place.end_depth = edge(a.k_offsets, place.batch + 1, a.k);
  }
  if (!a.m_offsets) return place;

  place.batch = 0;
  for (Index group = 0; group < a.groups; ++group) {
    const Index first = edge(a.m_offsets, group, a.m);
    place.end_row = edge(a.m_offsets, group + 1, a.m);
    place.first_row = first + band * gemm_tile;
    if (place.first_row < place.end_row) return place;
    band -= steps_in(place.end_row - first, gemm_tile);
    if (place.end_row > first || hooks.does(count_empty_group)) ++place.batch;
  }
  return {};
}

}  // namespace ulpwise::device
