// The parts of a long sum that a mask hides are never computed.
#pragma once

#include "oracle/formula/values.hpp"

namespace ulpwise::engine {

// Of a condition, over some places.
enum class Truth { never, always, unknown };
Truth truth_of(const Box& box, const Array& condition);
// From bounds on its steps over a part of the tile, which cost next to nothing.
Truth truth_over(TileValues& whole, int condition, int axis, Range part);

// The sums of those steps are along axes that their results lack. This is one with a mask, if any
// has one, and otherwise the longest.
LongAxis long_axis_of(const Program& program, std::span<const int> steps, AxisSet of_results);
// Narrowed to its windows, and without the hidden places at either end, but never empty.
Box trimmed(const Program& program, const Box& tile, const Plan& plan);

}  // namespace ulpwise::engine
