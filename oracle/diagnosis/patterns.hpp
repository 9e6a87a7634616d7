// What the place and kind of the errors say by themselves.
#pragma once

#include "oracle/diagnosis/failed_output.hpp"

namespace ulpwise {

// Such as "192 to 199 of axis 1", where the elements that are off lie at a few indices.
std::optional<std::string> indices_off(const OutputFindings& output, const PlacesOff& places);
// Where every element is zero, or has one value though the exact ones differ.
std::optional<Cause> constant_output(const Question& question, const OutputFindings& output,
                                     const engine::FailedOutput& failed);
// Zeros and NaNs are named only where nothing else explains them.
std::vector<Cause> patterns_in(const Judgement& judgement, bool unexplained);

}  // namespace ulpwise
