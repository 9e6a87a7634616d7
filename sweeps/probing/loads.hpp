// A wrong stride, offset or index into an input, named as one rule for the whole tensor.
#pragma once

#include "sweeps/probing/reading.hpp"

namespace ulpwise::probing {

std::optional<Cause> wrong_loads(Prober& prober, const std::string& output, const Elements& off);

}  // namespace ulpwise::probing
