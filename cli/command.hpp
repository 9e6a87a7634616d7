// A command as plain data, so that only main.cpp compiles the argument parser.
#pragma once

#include <ulpwise/oracle.hpp>

#include <cstdio>
#include <functional>
#include <string>
#include <vector>

namespace ulpwise {

constexpr int exit_bad_input = 2;

struct Option {
  std::string name;  // As a key: window_left is typed --window-left.
  std::string help;
  std::string value_name = "VALUE";  // Empty for a switch, which reads "true" when given bare.
  std::string group = "Options";     // Empty hides it from the help.
  // The words that a switch takes as its value when one follows it.
  std::string switch_words = {};
  // Given again, it adds to a list between commas. Any other must be given the same again.
  bool gathers = false;
};

struct Arguments {
  std::vector<std::string> operands;
  Keys options;  // Only those that were given.
  std::map<std::string, std::vector<std::string>, std::less<>> gathered;  // Each value on its own.
  // Flags that the command lacks, and that may be sizes or scalars of a plug-in's operation.
  std::vector<Option> own_keys;

  std::string text(std::string_view name, std::string_view fallback = {}) const;
  bool has(std::string_view name) const { return options.contains(name); }
  bool flag(std::string_view name) const;
  // Each value of an option that gathers.
  std::vector<std::string> all(std::string_view name) const;
  // Those given among `wanted`.
  Keys among(const std::vector<Option>& wanted) const;
};

struct Command {
  std::string name;
  std::string help;
  std::string operand_name;  // Empty if it takes none.
  std::string operand_help;
  std::vector<Option> options;
  std::string footer;
  // Returns the exit status. BadInput becomes one line and status 2.
  std::function<int(const Arguments&)> run;
};

// One option for each key in the vocabulary, and --convention.
std::vector<Option> key_options();
// The contract, the reference and the plain tolerance.
std::vector<Option> judging_options();
Option strict_option();
// --json and --strict.
std::vector<Option> result_options();
std::vector<Option> joined(std::initializer_list<std::vector<Option>> lists);

// At once. Throws BadInput if the stream takes no more.
void print(std::FILE* stream, std::string_view text);

}  // namespace ulpwise
