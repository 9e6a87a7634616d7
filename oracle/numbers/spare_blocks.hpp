// malloc hands large blocks back to the system, and faulting them in again for each tile costs up
// to a fifth of a verdict. So each thread keeps those that it has freed, up to a limit.
#pragma once

#include <cstdint>
#include <memory>

namespace ulpwise {

constexpr std::int64_t cache_line = 64;  // In bytes.

struct KeepAsSpare {
  std::size_t bytes = 0;
  void operator()(std::byte* block) const;
};
using SpareBlock = std::unique_ptr<std::byte[], KeepAsSpare>;

// With unspecified contents, and room for `bytes` from aligned_start() on.
SpareBlock take_block(std::size_t bytes);

// A vector that straddles two cache lines costs double.
inline void* aligned_start(std::byte* block) {
  return block + (-reinterpret_cast<std::uintptr_t>(block) % cache_line);
}

}  // namespace ulpwise
