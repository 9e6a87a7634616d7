// Names and values as people type them: any letter case, stray blanks, `-` for `_`.
#pragma once

#include <fmt/format.h>
#include <ulpwise/error.hpp>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ulpwise {

template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> message, Args&&... args) {
  throw BadInput(fmt::format(message, std::forward<Args>(args)...));
}

// Trimmed, in lower case, and with every `-` and `_` written as `joiner`.
std::string normalised(std::string_view name, char joiner = '_');
// The non-empty, trimmed pieces between any of `separators`.
std::vector<std::string> split(std::string_view text, std::string_view separators);
// Users' text for a terminal: control characters are escaped.
std::string printable(std::string_view text);
// Printable, in quotes and cut short.
std::string in_quotes(std::string_view text);

// `what` names the value in the error. Takes decimal, hex floats, 2^-64, 1/8, inf and nan.
double parse_number(std::string_view text, std::string_view what);
std::int64_t parse_integer(std::string_view text, std::string_view what);
bool parse_flag(std::string_view text, std::string_view what);
// The shortest text that reads back as the same double.
std::string number_text(double value);

// Throws "unknown WHAT 'name'", with the one of `known` that it misspells or else all of them.
[[noreturn]] void refuse_unknown(std::string_view what, std::string_view name,
                                 const std::vector<std::string_view>& known);

// The entry of `table` whose `name` member matches, or else refuse_unknown.
template <typename Table>
const auto& entry_named(const Table& table, std::string_view name, std::string_view what) {
  const std::string wanted = normalised(name);
  std::vector<std::string_view> known;
  for (const auto& entry : table) {
    if (normalised(entry.name) == wanted) return entry;
    known.emplace_back(entry.name);
  }
  refuse_unknown(what, name, known);
}

}  // namespace ulpwise
