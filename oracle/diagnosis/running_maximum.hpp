// An online softmax takes its exponentials against the maximum of the tiles that it has seen.
#pragma once

#include "oracle/diagnosis/specimen.hpp"

namespace ulpwise::engine {

// The axis that the step is summed over, if it holds the exponentials of a softmax.
std::optional<int> axis_of_weights(const Specimen& specimen, int step);
// For each weight, the largest up to the end of its tile. A negative length counts tiles backwards.
Array running_maximum(const Box& box, const Array& weights, int axis, double tile);
// Beside each weight: the largest of its tile, that of every `lanes`-th with it, and its tile's
// sum.
Array tile_maxima(const Box& box, const Array& weights, int axis, double tile);
Array lane_maxima(const Box& box, const Array& weights, int axis, double lanes);
Array tile_totals(const Box& box, const Array& weights, int axis, double tile);
// The usual lengths of tiles, forwards and backwards, that are shorter than the axis.
std::vector<double> tile_lengths(std::int64_t extent);

}  // namespace ulpwise::engine
