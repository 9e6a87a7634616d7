#include "oracle/budget/chip.hpp"

#include <algorithm>

#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

// All published: the models of MMA-Sim, of Khattak and Mikaitis, and of AMD's rocjitsu. See
// docs/reference/contracts.md.
std::vector<Chip> modelled_chips() {
  return {
      {.name = "sm_70", .other_names = "volta v100", .worst_loss = truncation_loss(4, 23)},
      {.name = "sm_80", .other_names = "ampere a100", .worst_loss = truncation_loss(8, 24)},
      {.name = "sm_89",
       .other_names = "ada l40s",
       .worst_loss = truncation_loss(8, 24),
       .short_fp8_accumulator = true},
      {.name = "sm_90",
       .other_names = "sm_90a hopper h100 h200",
       .worst_loss = truncation_loss(16, 25),
       .short_fp8_accumulator = true},
      {.name = "sm_100", .other_names = "sm_100a b200", .worst_loss = truncation_loss(16, 25)},
      // Blocks of 4, rounded to nearest into the accumulator.
      {.name = "gfx908", .other_names = "cdna1 mi100", .worst_loss = 1.0 / 4},
      {.name = "gfx90a",
       .other_names = "cdna2 mi200 mi210 mi250 mi250x",
       .worst_loss = 1.0 / 4,
       .flushes_fp16 = true,
       .flushes_bf16 = true},
      // For each block of 8, one unit from rounding downward at 24 bits, and one from the final
      // sum.
      {.name = "gfx942", .other_names = "cdna3 mi300 mi300a mi300x mi325x", .worst_loss = 2.0 / 8},
      {.name = "gfx950",
       .other_names = "cdna4 mi350 mi350x mi355x",
       .modelled = false,
       .splits_tf32 = true},
      // Blocks of 2. Each product loses up to a unit of the sum's 26th fraction bit, which is a
      // quarter of a roundoff, and the block one more. A term whose sign is not the addend's
      // loses that unit even if it has no bits below it.
      {.name = "gfx1100",
       .other_names = "gfx11 rdna3",
       .family = "gfx110 gfx115",
       .worst_loss = (2 * 0.25 + 1) / 2,
       .flushes_bf16 = true,
       .inexact = true},
      // Blocks of 4, in which each pair of products is rounded down at that bit.
      {.name = "gfx1201",
       .other_names = "gfx12 rdna4",
       .family = "gfx120",
       .worst_loss = (2 * 0.25 + 1) / 4},
  };
}

bool is_chip_code(std::string_view name, std::string_view prefix) {
  return name.starts_with(prefix) && name.size() > prefix.size() + 1 && name.size() < 12 &&
         name.find_first_not_of("0123456789abcdef", prefix.size()) == std::string_view::npos;
}

}  // namespace

std::string measured_chip_name(std::string_view chip, double loss) {
  return fmt::format("{}@{}", chip, loss);
}

Chip chip_named(std::string_view name) {
  if (const std::size_t at = name.find('@'); at != std::string_view::npos) {
    Chip chip = chip_named(name.substr(0, at));
    const double loss = parse_number(name.substr(at + 1), "a measured loss");
    if (!(loss >= 0.25 && loss <= 0x1p24))
      refuse("a measured loss must be from 0.25 to 2^24, not {}", loss);
    chip.name = measured_chip_name(chip.name, loss);
    chip.modelled = chip.measured = true;
    chip.worst_loss = loss;
    return chip;
  }
  // ROCm appends features, as in gfx90a:xnack-.
  std::string wanted = normalised(name.substr(0, name.find(':')));
  if (is_chip_code(wanted, "sm")) wanted = "sm_" + wanted.substr(2);
  const std::vector<Chip> chips = modelled_chips();
  for (Chip chip : chips) {
    if (chip.name == wanted || std::ranges::count(split(chip.other_names, " "), wanted) > 0)
      return chip;
    if (is_chip_code(wanted, "gfx") &&
        std::ranges::count(split(chip.family, " "), wanted.substr(0, wanted.size() - 1)) > 0) {
      chip.name = wanted;
      return chip;
    }
  }
  if (is_chip_code(wanted, "sm_") || is_chip_code(wanted, "gfx")) {
    return {.name = wanted, .modelled = false};
  }
  return entry_named(chips, name, "arch");
}

}  // namespace ulpwise
