// What is known of each chip's matrix unit. A new chip is one line in chip.cpp.
#pragma once

#include <ulpwise/type.hpp>

#include <algorithm>
#include <string>
#include <string_view>

namespace ulpwise {

// A unit that aligns a block of n products to F fraction bits and truncates loses, at worst,
// 2^(24-F) unit roundoffs of the partial sum for each product, and 2 more for each block.
constexpr double truncation_loss(int products_per_block, int fraction_bits) {
  return 2.0 / (1 << (fraction_bits - 23)) + 2.0 / products_per_block;
}

// The default admits Hopper's unit, and with it the more accurate ones of CDNA.
constexpr double default_truncation_loss = truncation_loss(16, 25);
// Blocks of tf32 hold half as many products.
constexpr double extra_tf32_loss = 2.0 / 8;
constexpr int short_accumulator_bits = 13;

struct Chip {
  std::string name;
  std::string_view other_names;
  std::string_view family;  // Chips whose codes are one of these and a digit have the same unit.
  bool modelled = true;
  bool measured = false;  // Its loss then holds even where the default is larger.
  // Per product of 16-bit operands, in unit roundoffs of the partial sum, in either direction.
  double worst_loss = 0;
  bool flushes_fp16 = false, flushes_bf16 = false;  // Subnormal operands, and then sums too.
  bool short_fp8_accumulator = false;
  bool inexact = false;      // It errs even where every partial sum is representable.
  bool splits_tf32 = false;  // It has no tf32 unit, and libraries take three bf16 products.

  bool flushes(Type operand) const { return operand == Type::bf16 ? flushes_bf16 : flushes_fp16; }
  // What a budget admits of its unit.
  double admitted_loss() const {
    return std::max(measured ? 0 : default_truncation_loss, worst_loss);
  }
};

// Any sm_NN or gfxNNN is a chip, though maybe one with no model. Other names throw BadInput.
Chip chip_named(std::string_view name);
// The name of that chip with a measured loss in place of its model, as in sm_90@0.625.
std::string measured_chip_name(std::string_view chip, double loss);

}  // namespace ulpwise
