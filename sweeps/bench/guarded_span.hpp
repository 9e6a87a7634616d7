#pragma once

#include "sweeps/bench/bench.hpp"

namespace ulpwise {

// Addresses in the target's memory, by the name that a report gives them.
struct Region {
  std::string name;
  std::uint64_t start = 0;
  std::uint64_t bytes = 0;
};

// "12 bytes past the end of 'k'", and the like.
std::string place_in(const Region& region, std::uint64_t address);

// Bytes with a guard page at one end and a poisoned margin at the other. The start is aligned to
// 16 bytes, as kernels may assume, so up to 15 bytes of margin can lie before the guard too.
class GuardedSpan {
 public:
  // `misalignment` is added to the aligned start. Throws NoRoom.
  GuardedSpan(Target& target, std::string name, std::size_t bytes, Guarding guarding,
              std::uint8_t poison, std::size_t misalignment = 0);

  std::byte* data() const { return memory_.start.get() + offset_; }
  Region region() const;
  // Adds the first write to each margin.
  void inspect(std::vector<Cause>& trespasses) const;

 private:
  struct Margin {
    std::byte* start;
    std::size_t bytes;
  };
  std::vector<Margin> margins() const;

  Target* target_;
  std::string name_;
  std::size_t bytes_;
  std::uint8_t poison_;
  GuardedMemory memory_;
  std::size_t offset_ = 0;
};

}  // namespace ulpwise
