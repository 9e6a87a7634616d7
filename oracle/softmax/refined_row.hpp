// One row to some 59 bits, for an fp64 output. It takes the steps of the formula's residuals in a
// few passes.
#pragma once

#include <span>

#include "oracle/numbers/double_double.hpp"

namespace ulpwise {

// Empty for a row that is NaN.
std::vector<Refined> refined_softmax(std::span<const double> x, bool log);

}  // namespace ulpwise
