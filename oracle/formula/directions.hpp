// A *direction* is how the outputs move when one term, constant or argument of a function is
// scaled. Steps in 16 bits leave each element several percent of room, and yet pin the average
// well, so the errors' projection on a direction shows a fault that no element does.
#pragma once

#include "oracle/formula/stages.hpp"
#include "oracle/operation.hpp"

namespace ulpwise::engine {

struct Directions {
  std::vector<std::string> names;
  std::vector<bool> may_be_scaled;
  // Of the narrowest type that a step may be held in. A kernel may round a constant so.
  double unit_roundoff = 0;
};

// Gives each direction a lane, in all the stages, which then sample their errors. It finds none,
// and changes nothing, where no narrow rounding passes through a product.
Directions add_directions(Stages& stages);

// Some tiles of each result, by its place among them: spread evenly, or where studies are dear from
// both ends.
using ResultTiles = std::vector<std::pair<std::size_t, std::int64_t>>;
ResultTiles tiles_for_directions(const Program& program, std::span<const Plan> plans);
DirectionSample sample_along(const Directions& directions, const Program& program,
                             const Evaluator& evaluator);

}  // namespace ulpwise::engine
