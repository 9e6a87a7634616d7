// The outcomes of the choices that are in doubt: comparisons, roundings and orders.
#pragma once

#include "oracle/formula/errors.hpp"

namespace ulpwise::engine {

// A step whose value jumps with its operands.
bool is_choice(const Node& node);
// Whether the plan has some, and makes them all in its own tiles, where they can be made another
// way.
bool can_branch(const Program& program, const Plan& plan);
// Whether the result holds an infinity of the formula's own where a condition says so.
bool has_masks(const Program& program, const Result& result);

// Computes a choice from operands that `outcome` has moved about within their reaches. Equal
// numbers move alike in every step and tile, so one choice is made one way.
void choose(TileValues& values, int step, TileErrors& errors, std::uint64_t outcome);

}  // namespace ulpwise::engine
