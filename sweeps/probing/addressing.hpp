// Wrong strides, offsets and indices, each named as one rule for a whole tensor.
#pragma once

#include "sweeps/probing/reading.hpp"

namespace ulpwise::probing {

// Right values in wrong places. It needs no launch.
std::optional<Cause> misplaced_output(Prober& prober, const std::string& output);
// That, or inputs of which the output takes other elements than it should.
std::optional<Cause> wrong_addressing(Prober& prober, const std::string& output,
                                      const Elements& off);

}  // namespace ulpwise::probing
