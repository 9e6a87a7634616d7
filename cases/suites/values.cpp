#include "cases/suites/values.hpp"

#include <algorithm>
#include <cmath>

#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

constexpr std::size_t most_values = 100000;

// Their values may hold commas and dots of their own.
bool is_compound(std::string_view key) {
  const auto keys = split("with types inputs strides shape after aim within", " ");
  return std::find(keys.begin(), keys.end(), key) != keys.end();
}

}  // namespace

std::vector<std::string> values_in_range(std::string_view text, std::string_view key) {
  const std::size_t dots = text.find("..");
  if (dots == std::string_view::npos || is_compound(key)) return {std::string(text)};
  if (key == "variant") {  // The range is that of its last key.
    const std::size_t start = text.find_last_of(":=", dots) + 1;
    std::vector<std::string> values = values_in_range(text.substr(start), "a variant's key");
    for (std::string& value : values) value.insert(0, text.substr(0, start));
    return values;
  }
  const std::size_t mark = text.find_first_of(":*", dots);
  const bool has_step = mark != std::string_view::npos;
  const double first = parse_number(text.substr(0, dots), key);
  const double last = parse_number(text.substr(dots + 2, has_step ? mark - dots - 2 : mark), key);
  const bool by_factor = has_step ? text[mark] == '*' : text.find('^') != std::string_view::npos;
  const double step = has_step ? parse_number(text.substr(mark + 1), key) : by_factor ? 2 : 1;
  const bool rises = by_factor ? first > 0 && step > 1 : step > 0;
  if (!rises || !(first <= last) || !std::isfinite(last - first + step)) {
    refuse("{} is {}, which is not a finite, rising range", key, in_quotes(text));
  }
  std::vector<std::string> values;
  const double slack = 1e-9 * (by_factor ? last : step);
  for (double value = first; value <= last + slack;) {
    if (values.size() == most_values)
      refuse("the range of {} has over {} values", key, most_values);
    values.push_back(number_text(std::min(value, last)));
    value = by_factor ? value * step : first + step * static_cast<double>(values.size());
  }
  return values;
}

std::vector<std::string> values_in_flag(std::string_view text, std::string_view key) {
  if (is_compound(key)) return {std::string(text)};
  std::vector<std::string> values;
  for (const std::string& item : split(text, ",")) {
    for (std::string& value : values_in_range(item, key)) values.push_back(std::move(value));
  }
  if (values.empty()) refuse("{} has no value", key);
  return values;
}

}  // namespace ulpwise
