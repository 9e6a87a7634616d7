// Picks pieces out of a log's entries, which may be cut short anywhere.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ulpwise {

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != text.npos;
}

// Empty if the mark is missing.
inline std::string_view after(std::string_view text, std::string_view mark) {
  const std::size_t place = text.find(mark);
  return place == text.npos ? std::string_view() : text.substr(place + mark.size());
}

inline std::string_view up_to(std::string_view text, std::string_view stops) {
  return text.substr(0, text.find_first_of(stops));
}

inline std::string quote_of(std::string_view text) {
  constexpr std::size_t longest_quote = 300;
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  text = text.substr(0, longest_quote);
  return std::string(text.substr(0, text.find_last_not_of(' ') + 1));
}

// A demangled name has blanks and brackets of its own, inside its <> and ().
inline std::string kernel_name_in(std::string_view text) {
  if (text.starts_with("void ")) text.remove_prefix(5);
  std::size_t end = 0;
  for (int depth = 0; end < text.size(); ++end) {
    if (depth <= 0 && (text[end] == ' ' || text[end] == ']')) break;
    depth += static_cast<int>(contains("<(", text.substr(end, 1))) -
             static_cast<int>(contains(">)", text.substr(end, 1)));
  }
  return std::string(text.substr(0, end));
}

// Decimal or hex. Under some locales the runtime prints commas between its digits.
inline std::optional<std::uint64_t> number_after(std::string_view text, std::string_view mark) {
  text = after(text, mark);
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  const bool hex = text.starts_with("0x") || text.starts_with("0X");
  std::string digits(up_to(text.substr(hex ? 2 : 0, 40), " "));
  std::erase(digits, ',');
  std::uint64_t value = 0;
  const auto result =
      std::from_chars(digits.data(), digits.data() + digits.size(), value, hex ? 16 : 10);
  return result.ec == std::errc() ? std::optional(value) : std::nullopt;
}

}  // namespace ulpwise
