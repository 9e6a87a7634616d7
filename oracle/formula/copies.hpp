// A value that is compared with its own copy, as `s < kth_largest(s)` does. Where the two are one
// element, a kernel finds them equal however far it is off, so the tie is in no doubt.
#pragma once

#include "oracle/formula/values.hpp"

namespace ulpwise::engine {

// Sets `compares_copies` and `picks_equals_alike`, once the steps know whether they are pure.
void mark_copies(std::vector<Step>& steps);

// 1 where such a comparison ties, and no kernel could have picked another element.
// `reaches` are by step.
Array certain_ties(TileValues& values, int step, const std::vector<Array>& reaches);

}  // namespace ulpwise::engine
