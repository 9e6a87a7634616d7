// What the place and kind of the errors say by themselves.
#pragma once

#include "oracle/findings.hpp"

namespace ulpwise {

// Zeros and NaNs are named only where nothing else explains them.
std::vector<Cause> patterns_in(const Findings& findings, bool unexplained);

}  // namespace ulpwise
