#include "cli/command.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "oracle/budget/clauses.hpp"
#include "oracle/problem/text.hpp"
#include "oracle/problem/vocabulary.hpp"

namespace ulpwise {
namespace {

template <typename Table>
std::string names_in(const Table& table) {
  std::vector<std::string_view> names;
  for (const auto& entry : table) names.push_back(entry.name);
  return fmt::format("{}", fmt::join(names, ", "));
}

Option key_option(const KeyEntry& key, std::string_view op) {
  Option option{.name = std::string(key.name),
                .help = std::string(key.help),
                .value_name = key.choices.empty() ? "NUMBER" : "NAME",
                .group = fmt::format("Keys of {}", op)};
  const std::vector<std::string> choices = split(key.choices, " ");
  if (!choices.empty()) option.help += fmt::format(": {}", fmt::join(choices, ", "));
  if (!key.fallback.empty()) option.help += fmt::format(" ({})", key.fallback);
  if (key.kind == KeyKind::flag || key.choices.ends_with("true false")) {
    option.value_name.clear();
    option.switch_words = fmt::format("{} true false 1 0", key.choices);
  }
  return option;
}

}  // namespace

std::string Arguments::text(std::string_view name, std::string_view fallback) const {
  const auto found = options.find(name);
  return found == options.end() ? std::string(fallback) : found->second;
}

bool Arguments::flag(std::string_view name) const { return parse_flag(text(name, "false"), name); }

std::vector<std::string> Arguments::all(std::string_view name) const {
  const auto found = gathered.find(name);
  return found == gathered.end() ? std::vector<std::string>{} : found->second;
}

Keys Arguments::among(const std::vector<Option>& wanted) const {
  Keys given;
  for (const Option& option : wanted) {
    if (options.contains(option.name)) given[option.name] = text(option.name);
  }
  return given;
}

std::vector<Option> key_options() {
  std::vector<Option> options{
      {"convention", "Take a library's defaults and meanings: " + names_in(conventions()), "NAME"}};
  for (const Vocabulary& vocabulary : vocabularies()) {
    for (const KeyEntry& key : vocabulary.keys) options.push_back(key_option(key, vocabulary.name));
  }
  return joined({options});
}

std::vector<Option> judging_options() {
  const std::string group = "Judging";
  return {{"contract",
           "The shortcuts in precision that the kernel may take, between commas: " +
               names_in(all_clauses()),
           "CLAUSES", group, "", true},
          {"arch", "The chip whose matrix unit it ran on, such as sm_90 or gfx942", "CHIP", group},
          {"profile", "Derive the budgets from this device profile, which bringup wrote", "FILE",
           group},
          {"oracle", "Where the reference is computed: auto, cpu or gpu (auto)", "NAME", group},
          {"precision", "Precision of the reference: fp32, fp64 or mpfr (fp64)", "NAME", group},
          {"sample", "Judge about this share of the rows, and those at the edges of tiles (1)",
           "SHARE", group},
          {"atol", "Also judge by |got - reference| <= atol + rtol |reference|", "NUMBER", group},
          {"rtol", "See --atol; either alone sets the other to 0", "NUMBER", group},
          {"tolerance_reference", "For --atol and --rtol: fp32 or fp64 (fp64)", "NAME", group},
          {"gate", "Which verdict sets the exit status: budget, tolerance or both (both)", "NAME",
           group}};
}

Option strict_option() {
  return {"strict", "Exit 3 if any case is declined, inconclusive or only partly checked", ""};
}

std::vector<Option> result_options() {
  return {{"json", "Print one result record per line", ""}, strict_option()};
}

void print(std::FILE* stream, std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stream) != text.size() || std::fflush(stream) != 0) {
    refuse("cannot write the output: {}", std::strerror(errno));
  }
}

// Operations share some names, and each makes one option.
std::vector<Option> joined(std::initializer_list<std::vector<Option>> lists) {
  std::vector<Option> all;
  for (const std::vector<Option>& list : lists) {
    for (const Option& option : list) {
      const auto same = [&](const Option& other) { return other.name == option.name; };
      if (std::none_of(all.begin(), all.end(), same)) all.push_back(option);
    }
  }
  return all;
}

}  // namespace ulpwise
