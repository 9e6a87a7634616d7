// What the place and kind of the errors say by themselves.
#pragma once

#include "oracle/judge/judge.hpp"

namespace ulpwise {

// Zeros and NaNs are named only where nothing else explains them.
std::vector<Cause> patterns_in(const Judgement& judgement, bool unexplained);

}  // namespace ulpwise
