// In a norm, a softmax, a scan and their gradients, an element has a term in the output at its own
// place, and reaches the others through a sum. A fault is mostly in one of the two.
#pragma once

#include "sweeps/probing/reading.hpp"

namespace ulpwise::probing {

std::optional<Cause> wrong_own_or_shared_term(Prober& prober, const std::string& output,
                                              const Elements& off);

}  // namespace ulpwise::probing
