#pragma once

#include <deque>

#include "device/guards.hpp"

namespace ulpwise::device {

// Maps device memory into the middle of a larger reserved range of addresses. Where the device
// cannot, it gives plain allocations with margins.
class GuardedAllocator {
 public:
  explicit GuardedAllocator(int device);

  bool has_guards() const { return page_ != 0; }
  // Throws std::runtime_error.
  GuardedMemory allocate(std::size_t bytes);

 private:
  // A fresh mapping is slow, and on some chips unsafe for a while, so used ones are kept.
  struct Idle {
    std::deque<GuardedMemory> mappings;  // The oldest first.
    std::size_t bytes = 0;

    void keep(const GuardedMemory& mapping);
  };

  GuardedMemory take_mapping(std::size_t bytes);

  int device_;
  std::size_t page_ = 0;
  std::shared_ptr<Idle> idle_ = std::make_shared<Idle>();
};

}  // namespace ulpwise::device
