#pragma once

#include <cstddef>
#include <memory>

namespace ulpwise {

constexpr std::size_t guard_bytes = std::size_t{2} << 20;

// At least the bytes asked for, with at least guard_bytes of unmapped addresses before and after.
struct GuardedMemory {
  std::shared_ptr<std::byte> start;
  std::size_t bytes = 0;
  std::size_t margin = 0;  // On a device that cannot leave them unmapped, the bytes there instead.
};

}  // namespace ulpwise
