// The usual rule, for teams that have such a gate and for comparison with the budget.
#pragma once

#include "oracle/findings.hpp"
#include "oracle/judge/reference.hpp"

namespace ulpwise {

// Throws BadInput.
void require_valid(const Tolerance& tolerance);

// NaN and infinities must match, after rounding to the
// output's type. Throws BadInput.
ToleranceFindings judge_by_tolerance(const Tensors& got, const PlainReference& exact,
                                     const Tolerance& tolerance);

}  // namespace ulpwise
