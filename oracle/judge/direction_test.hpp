// Projects an output's errors on each direction, and holds that to the lanes' own projections.
#pragma once

#include "oracle/findings.hpp"
#include "oracle/judge/output_cast.hpp"
#include "oracle/operation.hpp"

namespace ulpwise {

// Sets the findings' `direction`. `got` is row-major.
void test_directions(const DirectionSample& sample, const Tensor& got, const OutputCast& cast,
                     OutputFindings& findings);

}  // namespace ulpwise
