#include "oracle/budget/chip.hpp"

#include <algorithm>

#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

// All published: the models of MMA-Sim, and of Khattak and Mikaitis. See docs/contracts.md.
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
       .flushes_16_bit_subnormals = true},
      // For each block of 8, one unit from rounding downward at 24 bits, and one from the final
      // sum.
      {.name = "gfx942", .other_names = "cdna3 mi300 mi300a mi300x mi325x", .worst_loss = 2.0 / 8},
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
    const Chip base = chip_named(name.substr(0, at));
    const double loss = parse_number(name.substr(at + 1), "a measured loss");
    if (!(loss >= 0.25 && loss <= 0x1p24))
      refuse("a measured loss must be from 0.25 to 2^24, not {}", loss);
    return {.name = measured_chip_name(base.name, loss),
            .measured = true,
            .worst_loss = loss,
            .short_fp8_accumulator = base.short_fp8_accumulator};
  }
  // ROCm appends features, as in gfx90a:xnack-.
  std::string wanted = normalised(name.substr(0, name.find(':')));
  if (is_chip_code(wanted, "sm")) wanted = "sm_" + wanted.substr(2);
  const std::vector<Chip> chips = modelled_chips();
  for (const Chip& chip : chips) {
    const auto others = split(chip.other_names, " ");
    if (chip.name == wanted || std::count(others.begin(), others.end(), wanted) > 0) return chip;
  }
  if (is_chip_code(wanted, "sm_") || is_chip_code(wanted, "gfx")) {
    return {.name = wanted, .modelled = false};
  }
  return entry_named(chips, name, "arch");
}

}  // namespace ulpwise
