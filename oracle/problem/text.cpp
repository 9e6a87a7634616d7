#include "oracle/problem/text.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>

#include "oracle/problem/spelling.hpp"

namespace ulpwise {
namespace {

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  const std::size_t first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

std::optional<double> plain_number(std::string_view text) {
  text = trimmed(text);
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  const bool hex = text.starts_with("0x") || text.starts_with("0X");
  if (hex) text.remove_prefix(2);
  double value = 0;
  const char* end = text.data() + text.size();
  const auto format = hex ? std::chars_format::hex : std::chars_format::general;
  const auto [stop, error] = std::from_chars(text.data(), end, value, format);
  if (error != std::errc() || stop != end || text.starts_with('-')) return std::nullopt;
  return negative ? -value : value;
}

std::optional<double> number(std::string_view text) {
  const std::size_t sign = text.find_first_of("^/");
  if (sign == std::string_view::npos) return plain_number(text);
  const auto left = plain_number(text.substr(0, sign));
  const auto right = plain_number(text.substr(sign + 1));
  if (!left || !right) return std::nullopt;
  if (text[sign] == '/') return *left / *right;
  // Only whole powers of two, which are the same bits on every machine.
  if (std::abs(*left) != 2 || *right != std::trunc(*right) || std::abs(*right) > 1074) {
    return std::nullopt;
  }
  return std::ldexp(*left / 2, static_cast<int>(*right));
}

}  // namespace

bool is_misspelling(std::string_view typed, std::string_view name) {
  const auto same = std::ranges::mismatch(typed, name).in1 - typed.begin();
  const bool is_long = name.size() > 5;
  typed.remove_prefix(same);
  name.remove_prefix(same);
  for (; !typed.empty() && !name.empty() && typed.back() == name.back(); name.remove_suffix(1))
    typed.remove_suffix(1);
  const std::string differing = std::string(typed) + std::string(name);
  if (differing.find_first_of("0123456789") != std::string::npos) return false;
  if (typed.size() == 2 && name.size() == 2) return typed[0] == name[1] && typed[1] == name[0];
  return same > 0 && (differing.size() == 1 || (is_long && typed.size() == 1 && name.size() == 1));
}

std::string normalised(std::string_view name, char joiner) {
  std::string result(trimmed(name));
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
    if (letter == '-' || letter == '_') letter = joiner;
  }
  return result;
}

std::vector<std::string> split(std::string_view text, std::string_view separators) {
  std::vector<std::string> pieces;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find_first_of(separators), text.size());
    if (const auto piece = trimmed(text.substr(0, end)); !piece.empty()) pieces.emplace_back(piece);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

std::string printable(std::string_view text) {
  std::string result;
  for (const unsigned char letter : text) {
    const bool control = letter < 0x20 || letter == 0x7f;
    result += control ? fmt::format("\\x{:02x}", letter) : std::string(1, letter);
  }
  return result;
}

std::string in_quotes(std::string_view text) {
  constexpr std::size_t longest = 60;
  return fmt::format("'{}{}'", printable(text.substr(0, longest)),
                     text.size() > longest ? "..." : "");
}

double parse_number(std::string_view text, std::string_view what) {
  if (const auto value = number(text)) return *value;
  refuse("{} must be a number, not {}", what, in_quotes(text));
}

std::int64_t parse_integer(std::string_view text, std::string_view what) {
  const std::string_view digits = trimmed(text);
  std::int64_t whole = 0;
  const auto [stop, error] = std::from_chars(digits.data(), digits.data() + digits.size(), whole);
  if (error == std::errc() && stop == digits.data() + digits.size()) return whole;
  const auto value = number(text);
  if (!value || *value != std::trunc(*value) || std::abs(*value) > 0x1p53) {
    refuse("{} must be a whole number, not {}", what, in_quotes(text));
  }
  return static_cast<std::int64_t>(*value);
}

bool parse_flag(std::string_view text, std::string_view what) {
  const std::string word = normalised(text);
  if (word == "true" || word == "1" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "0" || word == "no" || word == "off") return false;
  refuse("{} must be true or false, not {}", what, in_quotes(text));
}

std::string number_text(double value) {
  return std::isnan(value) ? "nan" : fmt::format("{}", value);
}

void refuse_unknown(std::string_view what, std::string_view name,
                    const std::vector<std::string_view>& known) {
  const std::string typed = normalised(name.substr(0, 64));
  for (const std::string_view other : known) {
    if (other.size() > 2 && is_misspelling(typed, normalised(other)))
      refuse("unknown {} {}; did you mean '{}'?", what, in_quotes(name), other);
  }
  if (known.empty()) refuse("unknown {} {}: there is none to choose from", what, in_quotes(name));
  refuse("unknown {} {}: it is not supported; choose from {}", what, in_quotes(name),
         fmt::join(known, ", "));
}

}  // namespace ulpwise
