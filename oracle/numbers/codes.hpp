// Decoding without a branch, on the CPU or on a GPU.
#pragma once

#include <bit>
#include <cstdint>

#include "device/shared.hpp"

namespace ulpwise {

ULPWISE_SHARED inline float from_bf16(std::uint32_t code) {
  return std::bit_cast<float>(code << 16);
}

ULPWISE_SHARED inline float from_fp16(std::uint16_t code) {
  const int magnitude = code & 0x7fff;
  const int rebiased = (magnitude << 13) + ((magnitude >= 0x7c00 ? 224 : 112) << 23);
  const int subnormal = std::bit_cast<int>(static_cast<float>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>((magnitude < 0x400 ? subnormal : rebiased) | (code & 0x8000U) << 16);
}

}  // namespace ulpwise
