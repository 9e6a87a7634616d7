// The keys that a case has beyond its operation's vocabulary.
#pragma once

#include <ulpwise/problem.hpp>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ulpwise {

struct CaseKey {
  std::string_view name;
  // The value in its one spelling. Throws BadInput.
  std::string (*spell)(std::string_view value, const CaseKey& key);
  std::string_view fallback;  // Empty where the key may stay unset, or follows from others.
  std::string_view help;
  std::string_view choices = {};  // Separated by blanks.
};

std::string spell_size(std::string_view value, const CaseKey& key);      // 0 or more
std::string spell_positive(std::string_view value, const CaseKey& key);  // 1 or more
std::string spell_finite(std::string_view value, const CaseKey& key);
std::string spell_choice(std::string_view value, const CaseKey& key);
// "true", or else unset.
std::string spell_switch(std::string_view value, const CaseKey& key);
// For values that only the whole case can check.
std::string spell_later(std::string_view value, const CaseKey& key);

inline bool is_size(const CaseKey& key) {
  return key.spell == spell_size || key.spell == spell_positive;
}

// "2x3x5" as its numbers, none of them negative. Throws BadInput.
std::vector<std::int64_t> parse_sizes(std::string_view text, std::string_view what);
std::string sizes_text(const std::vector<std::int64_t>& sizes);

// As the value of `variant`: each one that the kernel lists.
constexpr std::string_view every_variant = "all";
// Of "solution_index:7+wgm:8". Throws BadInput.
Keys keys_of_variant(std::string_view variant);

std::span<const CaseKey> common_keys();
// Their spelling is checked here, so that a mistake in a suite is found before anything runs.
std::span<const CaseKey> setting_keys();

}  // namespace ulpwise
