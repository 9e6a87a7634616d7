// The runtime's virtual memory management. Both functions throw std::runtime_error.
#pragma once

#include "device/guards.hpp"

namespace ulpwise::device {

std::size_t mapping_granularity(int device);
// `bytes` is a multiple of `page`.
GuardedMemory map_between_guards(int device, std::size_t bytes, std::size_t page);

}  // namespace ulpwise::device
