#pragma once

#include "cases/inputs/generate.hpp"
#include "kernels/target.hpp"

namespace ulpwise {

// Throws NoRoom if this machine lacks the memory for a case's launches. Linux grants more than it
// has, and ends a process that then uses it.
void require_room(const Inputs& outline, const DeviceInfo& device);

}  // namespace ulpwise
