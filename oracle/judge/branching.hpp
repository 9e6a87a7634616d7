// Finds which way a kernel made the choices that are in doubt, so that it is judged by that.
#pragma once

#include "oracle/judge/output_cast.hpp"
#include "oracle/operation.hpp"

namespace ulpwise {

// The patch, with the values and budgets of the outcome that each line matches, or is nearest to.
// Where there are too many outcomes to try them all, an element keeps the budget that spans them.
// `got` is row-major.
Patch with_outcomes_chosen(const Patch& patch, const Tensor& got, const OutputCast& cast);

}  // namespace ulpwise
