// A value that is compared with its own copy, as `s < kth_largest(s)` does. Where the two are one
// element, a kernel finds them equal however far it is off, so the tie is in no doubt.
#pragma once

#include "oracle/formula/errors.hpp"

namespace ulpwise::engine {

// Whether its elements are some of its operands', but for a sign.
bool only_picks(const Node& node);

// Sets what Step says of copies, once the steps know whether they are pure.
void mark_copies(std::vector<Step>& steps);

// Of a copy that is compared: positive where a kernel may pick another element than the exact
// values do. `reaches` are by step.
Array switches_of(TileValues& values, int step, const std::vector<Array>& reaches);

// Positive where such a comparison ties, and no kernel could have picked another element.
Array certain_ties(TileValues& values, int step, TileErrors& errors);

}  // namespace ulpwise::engine
