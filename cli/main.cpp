#include <fmt/ranges.h>
#include <malloc.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "cli/commands.hpp"
#include "oracle/problem/text.hpp"
#include "reports/record.hpp"
#include "sweeps/runs/earlier_results.hpp"

namespace ulpwise {
namespace {

std::string flag_of(const Option& option) { return "--" + normalised(option.name, '-'); }

void add_command(CLI::App& app, const Command& command, Arguments& arguments) {
  CLI::App* parser = app.add_subcommand(command.name, command.help)->footer(command.footer);
  if (!command.operand_name.empty()) {
    parser->add_option(command.operand_name, arguments.operands, command.operand_help)
        ->type_name("");
  }
  for (const Option& option : command.options) {
    const auto store = [&arguments, &option](const CLI::results_t& values) {
      if (option.gathers) {
        arguments.gathered[option.name] = values;
      } else if (std::ranges::count(values, values.back()) < std::ssize(values)) {
        refuse("{} is given more than once, and takes one value", flag_of(option));
      }
      arguments.options[option.name] =
          option.gathers ? fmt::format("{}", fmt::join(values, ",")) : values.back();
      return true;
    };
    parser->add_option(flag_of(option), store, option.help)
        ->type_name(option.value_name)
        ->expected(option.value_name.empty() ? 0 : 1)
        ->allow_extra_args(false)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
        ->group(option.group);
  }
}

// Makes "--log false" into "--log=false", while "--log FILE" keeps its operand.
std::vector<std::string> with_switch_values_attached(const std::vector<std::string>& words,
                                                     const std::vector<Command>& commands) {
  std::map<std::string, std::vector<std::string>> values_of;
  for (const Command& command : commands) {
    for (const Option& option : command.options) {
      if (!words.empty() && words[0] == command.name) {
        values_of[flag_of(option)] = split(option.switch_words, " ");
      }
    }
  }
  std::vector<std::string> attached;
  for (const std::string& word : words) {
    const std::vector<std::string>& values = values_of[attached.empty() ? "" : attached.back()];
    if (std::find(values.begin(), values.end(), normalised(word, '-')) != values.end()) {
      attached.back() += "=" + word;
    } else {
      attached.push_back(word);
    }
  }
  return attached;
}

// A plug-in's operation names its own keys, and it is loaded only once the flags are read.
std::vector<Option> further_flags(const std::vector<std::string>& words, const Command& command) {
  std::vector<Option> further;
  if (words.empty() || words[0] != command.name ||
      std::ranges::count(command.options, "plugin", &Option::name) == 0 ||
      std::ranges::none_of(words, [](const auto& word) { return word.starts_with("--plugin"); }))
    return further;
  for (const std::string& word : words) {
    if (!word.starts_with("--")) continue;
    const std::string name = normalised(word.substr(2, word.find('=') - 2));
    if (!name.empty() && name != "help" &&
        std::ranges::count(command.options, name, &Option::name) == 0)
      further.push_back({.name = name, .group = "", .gathers = true});
  }
  return joined({further});
}

EarlierResults results_to_replace(const CLI::App& app, const Arguments& arguments) {
  const bool runs = app.got_subcommand("run") || app.got_subcommand("sweep");
  const bool lists = arguments.text("list", "false") != "false" || arguments.text("test") == "list";
  return EarlierResults(runs && !lists ? arguments.options : Keys{});
}

int run(const std::vector<std::string>& words) {
  CLI::App app("Is this GPU kernel as accurate as its stated arithmetic allows?", "ulpwise");
  app.set_version_flag("--version", "ulpwise " + ulpwise_version());
  app.require_subcommand(0, 1);
  std::vector<Command> commands = all_commands();
  Arguments arguments;
  for (Command& command : commands) {
    for (const Option& flag : further_flags(words, command))
      command.options.push_back(arguments.own_keys.emplace_back(flag));
  }
  for (const Command& command : commands) add_command(app, command, arguments);
  app.footer(
      "Exit status: 0 green, 1 failed, crashed or incomplete, 2 bad input or usage, 3 something "
      "that you named, or a whole kernel, was not judged.");
  try {
    const std::vector<std::string> attached = with_switch_values_attached(words, commands);
    app.parse(std::vector(attached.rbegin(), attached.rend()));
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const std::exception& error) {
    results_to_replace(app, arguments).disown(error.what());
    throw;
  }
  const EarlierResults earlier = results_to_replace(app, arguments);
  try {
    for (const Command& command : commands) {
      if (app.got_subcommand(command.name)) return command.run(arguments);
    }
  } catch (const std::exception& error) {
    earlier.disown(error.what());
    throw;
  }
  fmt::print(stderr, "{}", app.help());
  return exit_bad_input;
}

}  // namespace
}  // namespace ulpwise

int main(int argc, char** argv) {
  // Tiles are freed and allocated again all the time, and fresh pages would cost a tenth of a run.
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  try {
    return ulpwise::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "ulpwise: %s\n", error.what());
    return ulpwise::exit_bad_input;
  }
}
