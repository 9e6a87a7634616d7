#pragma once

#include <cstdint>

namespace ulpwise {

// Each bit of the result depends on all of these, as if at random.
constexpr std::uint64_t scrambled(std::uint64_t bits) {
  bits = (bits ^ bits >> 31) * 0x9e3779b97f4a7c15 + 0x632be59bd9b4e019;
  bits = (bits ^ bits >> 29) * 0xbf58476d1ce4e5b9;
  return bits ^ bits >> 32;
}

}  // namespace ulpwise
