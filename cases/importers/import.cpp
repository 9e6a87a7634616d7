#include "cases/importers/import.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "oracle/problem/text.hpp"

namespace ulpwise {

void Import::attempt(const std::string& place, std::string_view name,
                     const std::function<Keys(Terms&)>& read) {
  try {
    Group group{.terms = {.name = std::string(name)}, .place = place, .is_imported = true};
    const Keys keys = read(group.terms);
    std::string kernel = Case(keys).op();
    if (kernel.starts_with("sdpa")) kernel.replace(0, 4, "attention");
    if (std::ranges::count(suite_.kernels, kernel) == 0) suite_.kernels.push_back(kernel);
    for (const auto& [key, value] : keys) group.axes[key] = {value};
    suite_.groups.push_back(std::move(group));
  } catch (const BadInput& error) {
    refuse_cases(place, error.what(), 1);
  }
}

void Import::refuse_cases(const std::string& place, std::string_view reason, double count) {
  const bool has_place =
      reason.starts_with(place.substr(0, place.rfind(':') + 1)) && place.find(':') != place.npos;
  std::string text = has_place ? std::string(reason) : fmt::format("{}: {}", place, reason);
  const auto [entry, is_new] = index_of_refusal_.emplace(text, refusals_.size());
  if (is_new) refusals_.emplace_back(std::move(text), 0);
  refusals_[entry->second].second += count;
  refused_ += count;
}

Suite Import::finish() && {
  if (suite_.groups.empty()) {
    refuse("{}{}", refusals_.at(0).first,
           refusals_.size() > 1 ? "; every other case was refused too" : "");
  }
  if (!ignored_.empty())
    suite_.notes.push_back(
        fmt::format("ignored as tuning or timing: {}", fmt::join(ignored_, ", ")));
  suite_.notes.insert(suite_.notes.end(), notes_.begin(), notes_.end());
  for (const auto& [reason, cases] : refusals_)
    suite_.notes.push_back(
        fmt::format("refused {:.0f} {}: {}", cases, cases == 1 ? "case" : "cases", reason));
  if (refused_ > 0) {
    suite_.warnings.push_back(
        fmt::format("{:.0f} of the {:.0f} imported cases were refused, first at {}", refused_,
                    count(), refusals_[0].first));
  }
  return std::move(suite_);
}

bool is_option(std::string_view word) {
  return word.size() > 1 && word[0] == '-' && word != "-inf" && word[1] != '.' &&
         (word[1] < '0' || word[1] > '9');
}

CommandOptions::CommandOptions(std::span<const std::string> words, std::string_view program)
    : program_(program) {
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (!is_option(words[i]))
      refuse("{}: expected an option, not {}", program, in_quotes(words[i]));
    const std::size_t equals = words[i].find('=');
    const std::string name = words[i].substr(0, equals);
    std::string value = equals == std::string::npos ? "" : words[i].substr(equals + 1);
    if (value.empty())
      value = i + 1 < words.size() && !is_option(words[i + 1]) ? words[++i] : "true";
    if (options_.emplace(name, value).first->second != value)
      refuse("{}: {} has two values", program, printable(name));
  }
}

std::string CommandOptions::take(std::string_view spellings, std::string fallback) {
  std::optional<std::string> value;
  for (const std::string& spelling : split(spellings, " ")) {
    const auto node = options_.extract(spelling);
    if (!node) continue;
    if (value && *value != node.mapped()) refuse("{}: {} has two values", program_, spelling);
    value = node.mapped();
  }
  return value.value_or(std::move(fallback));
}

std::int64_t CommandOptions::integer(std::string_view spellings, std::string fallback) {
  return parse_integer(take(spellings, std::move(fallback)),
                       spellings.substr(0, spellings.find(' ')));
}

bool CommandOptions::is_set(std::string_view name) { return parse_flag(take(name, "false"), name); }

std::string CommandOptions::looked_up(const std::string& name, const std::string& fallback,
                                      const Keys& meanings) {
  const std::string value = take(name, fallback);
  const auto found = meanings.find(normalised(value));
  if (found == meanings.end()) unsupported(name.substr(0, name.find(' ')), value);
  return found->second;
}

void CommandOptions::finish(std::string_view tuning, Import& imported) const {
  const std::vector<std::string> harmless = split(tuning, " ");
  for (const auto& [name, value] : options_) {
    if (std::ranges::count(harmless, name) == 0) unsupported(name, value);
  }
  for (const auto& [name, value] : options_) imported.ignore(name);
}

void CommandOptions::unsupported(std::string_view name, std::string_view value) const {
  refuse("{}: {} is not supported, and may change the result", program_,
         in_quotes(value == "true" ? std::string(name) : fmt::format("{} {}", name, value)));
}

}  // namespace ulpwise
