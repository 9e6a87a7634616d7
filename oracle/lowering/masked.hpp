// No budget spans a choice between a mask's -inf and a number, as at the cut of a top-p. So such an
// output is judged as two: which of its elements are masked, and its values given the kernel's
// mask.
#pragma once

#include "oracle/lowering/graph.hpp"

namespace ulpwise::lowering {

// If a choice places the output's infinities, it adds the operators for both, changes the output,
// and returns the one for the mask. They read the kernel's mask as an input of that one's name.
std::optional<Output> part_from_its_mask(std::vector<Operator>& graph, Output& output);

}  // namespace ulpwise::lowering
