// Finds the problems in a pasted text.
#include "cases/importers/importers.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "cases/importers/import.hpp"
#include "cases/importers/script.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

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
  const auto opens_entry = [&](const std::string& word) {
    return words[0] == "-" || word.find('{') != std::string::npos;
  };
  std::string first;
  int sizes = 0;
  for (std::size_t i = 1; i < words.size(); ++i) {
    // As rocBLAS logs a call in YAML.
    if (words[i].ends_with("function:") && std::ranges::any_of(words.first(i + 1), opens_entry))
      return "a logged call";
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

// The program may only be built, copied or spoken of.
bool is_run(std::span<const std::string> before, std::span<const std::string> arguments) {
  const std::span<const std::string> command = command_in(before);
  if (command.empty()) return true;
  const std::vector<std::string> handlers = split("ninja make cmake find ls cp chmod which", " ");
  return std::ranges::count(handlers, command[0]) == 0 && std::ranges::any_of(arguments, is_option);
}

// Takes an entry of hipBLASLt's YAML log from the front of `rest`, on however many lines it stands.
std::optional<std::string> logged_call_in(std::span<const PastedLine>& rest) {
  const auto text_of = [](const PastedLine& line) {
    return fmt::format("{}", fmt::join(line.words, " "));
  };
  std::string entry = text_of(rest[0]);
  // A launcher may have put its rank in front, as in "[rank0]: - { function: ...".
  if (const std::size_t brace = entry.rfind('{', entry.find("function:"));
      entry.find("function:") != entry.npos && brace != entry.npos)
    entry.replace(0, brace, "- ");
  if (!entry.starts_with("- ") && entry != "-") return std::nullopt;
  entry.erase(0, 1);
  const bool has_braces = entry.starts_with(" {");
  std::size_t lines = 1;
  for (; lines < rest.size() && !entry.ends_with('}'); ++lines) {
    const std::vector<std::string>& words = rest[lines].words;
    if (words.empty() || words[0] == "-" || !(has_braces || words[0].ends_with(':'))) break;
    entry += (has_braces ? " " : ", ") + text_of(rest[lines]);
  }
  if (entry.find("function: matmul") == entry.npos) return std::nullopt;
  rest = rest.subspan(lines);
  return has_braces ? entry : "{" + entry + "}";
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
    if (!is_run(before, arguments)) continue;
    imported.attempt(place, program->name,
                     [&](Terms& terms) { return program->read(arguments, terms, imported); });
  }
}

}  // namespace

const KnownProgram* program_named(std::string_view word) {
  static constexpr auto known_programs =
      std::to_array<KnownProgram>({{"hipblaslt-bench", read_hipblaslt_bench},
                                   {"rocblas-bench", read_rocblas_bench},
                                   {"MIOpenDriver", read_miopen_driver},
                                   {"tile_example_fmha_fwd", read_ck_forward},
                                   {"tile_example_fmha_bwd", read_ck_backward}});
  std::string name = normalised(word);
  if (name.ends_with(".exe")) name.resize(name.size() - 4);
  const auto* const found = std::ranges::find_if(known_programs, [&](const KnownProgram& each) {
    return name.ends_with(normalised(each.name));
  });
  return found == known_programs.end() ? nullptr : found;
}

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
  const std::vector<PastedLine> commands = commands_in(lines, file);
  for (std::span<const PastedLine> rest = commands; !rest.empty();) {
    const std::string place = lines.size() > 1 ? fmt::format("{}:{}", file, rest[0].number) : file;
    if (imported.count() > most_imported_cases) refuse("{}: it has over 100,000 cases", file);
    if (const std::optional<std::string> call = logged_call_in(rest)) {
      imported.attempt(place, "hipblaslt-bench", [&](Terms& terms) {
        return read_hipblaslt_bench(options_in_logged_call(*call), terms, imported);
      });
    } else {
      read_commands(rest[0], place, imported);
      rest = rest.subspan(1);
    }
  }
  if (imported.count() == 0) return std::nullopt;
  return std::move(imported).finish();
}

}  // namespace ulpwise
