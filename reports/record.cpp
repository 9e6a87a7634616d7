#include "reports/record.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace ulpwise {

std::string stable_id(const Keys& keys) {
  std::uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
  for (const auto& [key, value] : keys) {
    for (const unsigned char byte : fmt::format("{}={}\n", key, value)) {
      hash = (hash ^ byte) * 0x100000001b3;
    }
  }
  return fmt::format("{:016x}", hash);
}

std::string shell_command(const std::vector<std::string>& words) {
  constexpr std::string_view harmless =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@%";
  std::vector<std::string> quoted;
  for (const std::string& word : words) {
    if (!word.empty() && word.find_first_not_of(harmless) == std::string::npos) {
      quoted.push_back(word);
      continue;
    }
    std::string text = "'";
    for (const char letter : word) text += letter == '\'' ? "'\\''" : std::string(1, letter);
    quoted.push_back(text + "'");
  }
  return fmt::format("{}", fmt::join(quoted, " "));
}

void OutcomeCounts::add(Outcome outcome) { ++counts_[outcome]; }

std::int64_t OutcomeCounts::count(Outcome outcome) const {
  const auto found = counts_.find(outcome);
  return found == counts_.end() ? 0 : found->second;
}

int OutcomeCounts::exit_status(bool strict) const {
  if (count(Outcome::fail) + count(Outcome::crashed) > 0) return 1;
  if (strict && count(Outcome::declined) + count(Outcome::inconclusive) > 0) return 3;
  return count(Outcome::pass) > 0 ? 0 : 3;
}

std::string OutcomeCounts::summary() const {
  std::string text =
      fmt::format("{} passed, {} failed", count(Outcome::pass), count(Outcome::fail));
  for (const Outcome outcome : {Outcome::crashed, Outcome::inconclusive, Outcome::declined}) {
    if (count(outcome) > 0) text += fmt::format(", {} {}", count(outcome), name_of(outcome));
  }
  return text;
}

}  // namespace ulpwise
