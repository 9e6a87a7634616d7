// Faults in where an output is written. They show in its values and in the places that are off.
#pragma once

#include "sweeps/probing/reading.hpp"

namespace ulpwise::probing {

// Right values in wrong places, for at least that share of those that are off.
std::optional<Cause> misplaced_output(Prober& prober, const std::string& output,
                                      double share = 0.25);
// Stores that run past the end of an axis, or that are missing or misplaced and leave holes.
std::optional<Cause> wrong_stores(Prober& prober, const std::string& output);

}  // namespace ulpwise::probing
