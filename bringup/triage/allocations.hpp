// The buffers that a log has shown, and what they say about a faulting address.
#pragma once

#include <cstdint>
#include <deque>
#include <map>

#include "bringup/triage/triage.hpp"

namespace ulpwise {

class Allocations {
 public:
  void add(std::uint64_t start, std::uint64_t bytes);
  // One that a kernel's argument shows, unless it is already known.
  void add_if_unknown(std::uint64_t start, std::uint64_t bytes);
  void release(std::uint64_t start);
  void explain(std::uint64_t address, TriageFinding& finding) const;

 private:
  struct Buffer {
    std::uint64_t start = 0, bytes = 0;
    bool holds(std::uint64_t address) const { return address - start < bytes; }
  };
  const Buffer* live_holder(std::uint64_t address) const;

  std::map<std::uint64_t, Buffer> live_;
  std::deque<Buffer> freed_;  // The latest first.
  bool overflowed_ = false;
};

}  // namespace ulpwise
