#include "cases/importers/importers.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

bool is_option(std::string_view word) {
  return word.size() > 1 && word[0] == '-' && word != "-inf" && word[1] != '.' &&
         (word[1] < '0' || word[1] > '9');
}

// A command goes on past a line that ends in a backslash, and onto a line that starts with an
// option.
std::vector<std::vector<std::string>> commands_in(std::string_view text) {
  std::vector<std::vector<std::string>> commands;
  bool continues = false;
  for (const std::string& line : split(text, "\r\n")) {
    if (line.starts_with('#')) continue;
    const std::vector<std::string> words = split(line, " \t\\`\"'");
    if (words.empty()) continue;
    if (commands.empty() || !(continues || is_option(words[0]))) commands.emplace_back();
    commands.back().insert(commands.back().end(), words.begin(), words.end());
    continues = line.ends_with('\\');
  }
  return commands;
}

}  // namespace

Keys options_in(const std::vector<std::string>& words, std::string_view program) {
  Keys options;
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (!is_option(words[i]))
      refuse("{}: expected an option, not {}", program, in_quotes(words[i]));
    const std::size_t equals = words[i].find('=');
    const std::string name = words[i].substr(0, equals);
    std::string value = "true";
    if (equals != std::string::npos) {
      value = words[i].substr(equals + 1);
    } else if (i + 1 < words.size() && !is_option(words[i + 1])) {
      value = words[++i];
    }
    if (options.emplace(name, value).first->second != value)
      refuse("{}: {} has two values", program, printable(name));
  }
  return options;
}

void note_ignored(Suite& suite, std::vector<std::string> ignored) {
  std::sort(ignored.begin(), ignored.end());
  ignored.erase(std::unique(ignored.begin(), ignored.end()), ignored.end());
  if (!ignored.empty())
    suite.notes.push_back(fmt::format("ignored as tuning or timing: {}", fmt::join(ignored, ", ")));
}

std::optional<Suite> import_suite(std::string_view text, const std::string& file) {
  Suite suite{.name = "imported"};
  std::vector<std::string> ignored;
  const auto commands = commands_in(text);
  for (const std::vector<std::string>& words : commands) {
    if (normalised(words[0]).ends_with("benchmarkproblems:")) return import_tensilelite(text, file);
    if (normalised(words[0]).ends_with("cases:") || normalised(words[0]).ends_with("include:"))
      return std::nullopt;
  }
  for (const std::vector<std::string>& words : commands) {
    for (auto word = words.begin(); word != words.end(); ++word) {
      const std::string name = normalised(*word);
      const bool bench = name.ends_with("hipblaslt_bench");
      if (!bench && !name.ends_with("miopendriver")) continue;
      const auto shell = std::find_if(word, words.end(), [](const std::string& each) {
        return each.find_first_of("|>;&#") != std::string::npos;
      });
      if (shell == word) break;
      Group group =
          (bench ? import_hipblaslt_bench : import_miopen_driver)({word + 1, shell}, ignored);
      group.place = file;
      suite.groups.push_back(std::move(group));
      suite.kernels = {bench ? "gemm" : "softmax"};
      break;
    }
  }
  if (suite.groups.empty()) return std::nullopt;
  if (std::any_of(suite.groups.begin(), suite.groups.end(),
                  [&](const Group& group) { return group.axes.at("op") != suite.kernels; })) {
    suite.kernels = {"gemm", "softmax"};
  }
  note_ignored(suite, ignored);
  return suite;
}

}  // namespace ulpwise
