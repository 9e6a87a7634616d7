// What a library means by a call that leaves things unsaid. docs/reference/vocabulary.md has the
// sources.
#pragma once

#include <span>
#include <string_view>

namespace ulpwise {

enum class DefaultScale { inverse_root_d, one, must_be_given };

struct Convention {
  std::string_view name;
  std::string_view ops;  // Those that the library has, separated by blanks.
  DefaultScale scale = DefaultScale::inverse_root_d;
  std::string_view align = {};  // Empty where `causal=true` would be a guess.
  bool left_window_counts_diagonal = false;
  std::string_view layout = "bhsd";
  std::string_view empty_lse = "-inf";
  std::string_view lse_base = "e";
  bool causal_alibi_shifts_lse = false;
  std::string_view bias_axis = "n";
  std::string_view activation_nan = "keep";
  std::string_view gelu = {};  // What plain `gelu` means; empty where that would be a guess.
  bool saturates_fp8 = false;
};

std::span<const Convention> conventions();

}  // namespace ulpwise
