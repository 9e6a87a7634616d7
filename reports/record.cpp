#include "reports/record.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <algorithm>

#include <cmath>

#include "oracle/problem/text.hpp"

namespace ulpwise {

std::string ulpwise_version() { return ULPWISE_VERSION; }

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

std::vector<std::string> flags_for(const Keys& keys) {
  std::vector<std::string> words;
  for (const auto& [key, value] : keys) {
    const std::string flag = "--" + normalised(key, '-');
    if (value == "true") {
      words.push_back(flag);
    } else if (value.starts_with('-') || value == "false") {
      words.push_back(fmt::format("{}={}", flag, value));
    } else {
      words.insert(words.end(), {flag, value});
    }
  }
  return words;
}

const OutputFindings* telling_output(const Record& record) {
  const std::vector<OutputFindings>& outputs = record.findings.outputs;
  const auto failed = std::ranges::find_if(outputs, &OutputFindings::failed);
  return failed != outputs.end() ? &*failed : outputs.empty() ? nullptr : outputs.data();
}

const std::string& reason_of(const Record& record) {
  const std::string& reason = record.findings.reason();
  return reason.empty() && !record.omissions.empty() ? record.omissions.front() : reason;
}

std::string percent_text(double share) {
  return fmt::format("{:g}%", std::floor(share * 1000) / 10);
}

std::string title_of(const Record& record) {
  std::string title = record.kernel;
  if (!record.target.empty()) title += " on " + record.target;
  if (!record.name.empty()) title += fmt::format(" [{}]", record.name);
  return title;
}

}  // namespace ulpwise
