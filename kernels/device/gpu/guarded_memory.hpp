#pragma once

#include "kernels/target.hpp"

namespace ulpwise::device {

// Maps device memory into the middle of a larger reserved range of addresses.
GuardedMemory allocate_guarded(int device, std::size_t bytes);

}  // namespace ulpwise::device
