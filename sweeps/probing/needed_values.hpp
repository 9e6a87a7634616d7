// Makes the values of a failing case plainer, one input and one way at a time, until it passes.
#pragma once

#include "sweeps/probing/prober.hpp"

namespace ulpwise::probing {

// Adds a sentence on what the failure needs, if anything.
void find_needed_values(Prober& prober, std::vector<std::string>& notes);

}  // namespace ulpwise::probing
