// Cuts a long reference into stages, by putting some of its tensors in stores.
//
// In one formula, a tensor that is wanted along other axes is computed again along those, with all
// that leads to it. From a store it is only viewed, so time is linear in the operators.
#pragma once

#include "oracle/lowering/symbolic.hpp"

namespace ulpwise::lowering {

// Writes the stores. Call it before any element of the outputs is asked for.
void cut_into_stages(const Tensors& outputs, Text& text);

}  // namespace ulpwise::lowering
