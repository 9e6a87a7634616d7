// Finds the commands in a pasted text, as a shell would cut it up.
#include "cases/importers/importers.hpp"

#include <algorithm>
#include <array>

#include "cases/importers/import.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

struct KnownProgram {
  std::string_view name;
  ReadCommand* read;
};

constexpr std::array<KnownProgram, 4> known_programs{{{"hipblaslt-bench", read_hipblaslt_bench},
                                                      {"MIOpenDriver", read_miopen_driver},
                                                      {"tile_example_fmha_fwd", read_ck_forward},
                                                      {"tile_example_fmha_bwd", read_ck_backward}}};

const KnownProgram* program_named(std::string_view word) {
  std::string name = normalised(word);
  if (name.ends_with(".exe")) name.resize(name.size() - 4);
  const auto* const found = std::ranges::find_if(known_programs, [&](const KnownProgram& each) {
    return name.ends_with(normalised(each.name));
  });
  return found == known_programs.end() ? nullptr : found;
}

// With line feeds alone, no byte-order mark, and spaces for a web page's no-break spaces.
std::string as_typed(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> changes{
      {{"\xef\xbb\xbf", ""}, {"\xc2\xa0", " "}, {"\r\n", "\n"}, {"\r", "\n"}}};
  std::string typed;
  while (!text.empty()) {
    const auto* const change = std::ranges::find_if(
        changes, [&](const auto& each) { return text.starts_with(each.first); });
    typed += change == changes.end() ? text.substr(0, 1) : change->second;
    text.remove_prefix(change == changes.end() ? 1 : change->first.size());
  }
  return typed;
}

bool is_redirection(std::string_view word) { return word == ">" || word == "<"; }
bool ends_command(std::string_view word) { return word == ";" || word == "|" || word == "&"; }

// A # that follows prose or a prompt starts no comment: "Repro #2: hipblaslt-bench ...".
bool may_precede_comment(std::string_view text) {
  const std::vector<std::string> words = split(text, " \t");
  return words.empty() || std::ranges::any_of(words, is_option) ||
         program_named(words.back()) != nullptr;
}

// Each of ; | & < > is a word of its own, and the 2 of 2> is none.
std::vector<std::string> words_in(std::string_view line, bool continues) {
  std::string spaced = " ";
  std::size_t unread = 0;
  for (const char letter : line) {
    if (letter == '#' && (spaced.back() == ' ' || spaced.back() == '\t')) {
      if (continues || may_precede_comment(std::string_view(spaced).substr(unread))) break;
      unread = spaced.size();
    }
    if (letter == '>' && (spaced.ends_with(" 1") || spaced.ends_with(" 2"))) spaced.pop_back();
    const std::string_view text(&letter, 1);
    spaced += is_redirection(text) || ends_command(text) ? fmt::format(" {} ", text) : text;
  }
  return split(spaced, " \t\\`\"'");
}

struct PastedLine {
  int number;
  std::vector<std::string> words;
};

// A line goes on past a backslash, or cmd.exe's ^, and onto one that starts with an option. A
// terminal's prompt for that, or a quotation's mark, is left out.
std::vector<PastedLine> lines_in(std::string_view text) {
  std::vector<PastedLine> lines;
  bool continues = false;
  for (int number = 1; !text.empty(); ++number) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    line.remove_prefix(std::min(line.find_first_not_of("> \t"), line.size()));
    line = line.substr(0, line.find_last_not_of(" \t") + 1);
    const bool goes_on = line.ends_with('\\') || line.ends_with('^');
    const std::vector<std::string> words =
        words_in(line.substr(0, line.size() - (goes_on ? 1 : 0)), continues);
    if (words.empty()) continue;
    if (lines.empty() || !(continues || is_option(words[0]))) lines.push_back({number});
    lines.back().words.insert(lines.back().words.end(), words.begin(), words.end());
    continues = goes_on;
  }
  return lines;
}

// Takes the command's own words from the front of `rest`.
std::vector<std::string> arguments_in(std::span<const std::string>& rest) {
  std::vector<std::string> arguments;
  for (bool is_file = false; !rest.empty() && (is_file || !ends_command(rest[0]));
       rest = rest.subspan(1)) {
    if (!is_file && !is_redirection(rest[0])) arguments.push_back(rest[0]);
    is_file = is_redirection(rest[0]) || rest[0] == "&";
  }
  return arguments;
}

// Past a prompt and the variables that it sets.
std::span<const std::string> command_in(std::span<const std::string> words) {
  const auto is_prompt = [](const std::string& word) {
    return word.ends_with('$') || word.ends_with('#') || word == "%";
  };
  if (const auto prompt = std::ranges::find_if(words, is_prompt); prompt != words.end())
    words = {prompt + 1, words.end()};
  while (!words.empty() &&
         (words[0].find('=') != std::string::npos || words[0] == "sudo" || words[0] == "time"))
    words = words.subspan(1);
  return words;
}

// A report holds prose, logs and commands that build too. Those name no benchmark and no sizes.
std::optional<std::string> unknown_program_in(std::span<const std::string> words) {
  const auto is_number = [](const std::string& word) {
    return word.find_first_not_of("0123456789,x") == std::string::npos;
  };
  const auto is_benchmark = [](const std::string& word) {
    const std::string name = normalised(word.substr(word.rfind('/') + 1));
    return std::ranges::any_of(
        split("bench driver profiler example client", " "),
        [&](const std::string& mark) { return name.find(mark) != std::string::npos; });
  };
  std::string first;
  int sizes = 0;
  for (std::size_t i = 1; i < words.size(); ++i) {
    // As rocBLAS and hipBLASLt log a call in YAML.
    if (words[0] == "-" && words[i].ends_with("function:")) return "a logged call";
    if (!is_option(words[i])) continue;
    if (first.empty() && is_benchmark(words[i - 1])) return words[i - 1];
    if (first.empty()) first = words[i - 1];
    if (words[i].starts_with("--gtest_filter")) return first;
    const std::size_t equals = words[i].find('=');
    const std::size_t next = std::min(i + 1, words.size() - 1);
    if (is_number(equals != std::string::npos ? words[i].substr(equals + 1) : words[next])) ++sizes;
  }
  if (sizes >= 2) return first;
  const std::span<const std::string> command = command_in(words);
  if (command.empty() || !is_benchmark(command[0])) return std::nullopt;
  // ckProfiler takes its sizes by their place, and an example has sizes of its own.
  const bool is_run = command[0].starts_with("./") || command[0].ends_with("-bench");
  if (std::ranges::count_if(command, is_number) >= 3 || (is_run && command.size() == 1))
    return command[0];
  return std::nullopt;
}

void read_commands(const PastedLine& line, const std::string& place, Import& imported) {
  for (std::span<const std::string> rest = line.words; !rest.empty();) {
    const auto end = std::ranges::find_if(rest, [](const std::string& word) {
      return ends_command(word) || program_named(word) != nullptr;
    });
    const std::span before(rest.begin(), end);
    const KnownProgram* program = end == rest.end() ? nullptr : program_named(*end);
    rest = rest.subspan(std::min(before.size() + 1, rest.size()));
    if (program == nullptr) {
      if (const auto unknown = before.empty() ? std::nullopt : unknown_program_in(before))
        imported.refuse_cases(place, "there is no importer for " + printable(*unknown), 1);
      continue;
    }
    // The program's own output starts with its name too, as in "hipblaslt-bench INFO:".
    if (!rest.empty() && rest[0].ends_with(':')) continue;
    const std::vector<std::string> arguments = arguments_in(rest);
    imported.attempt(place, program->name,
                     [&](Terms& terms) { return program->read(arguments, terms, imported); });
  }
}

}  // namespace

std::optional<Suite> import_suite(std::string_view text, const std::string& file,
                                  std::string_view arch) {
  const std::string typed = as_typed(text);
  const std::vector<PastedLine> lines = lines_in(typed);
  Import imported(arch);
  for (const PastedLine& line : lines) {
    const std::string first = normalised(line.words[0]);
    if (first.ends_with("cases:") || first.ends_with("include:")) return std::nullopt;
    if (!first.ends_with("benchmarkproblems:")) continue;
    read_tensilelite(typed, file, imported);
    return std::move(imported).finish();
  }
  for (const PastedLine& line : lines)
    read_commands(line, lines.size() > 1 ? fmt::format("{}:{}", file, line.number) : file,
                  imported);
  if (imported.count() == 0) return std::nullopt;
  return std::move(imported).finish();
}

}  // namespace ulpwise
