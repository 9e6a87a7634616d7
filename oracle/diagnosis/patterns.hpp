// What the place and kind of the errors say by themselves.
#pragma once

#include "oracle/judge/judge.hpp"

namespace ulpwise {

// Such as "192 to 199 of axis 1", where the elements that are off lie at a few indices.
std::optional<std::string> indices_off(const OutputFindings& output, const PlacesOff& places);
// Zeros and NaNs are named only where nothing else explains them.
std::vector<Cause> patterns_in(const Judgement& judgement, bool unexplained);

}  // namespace ulpwise
