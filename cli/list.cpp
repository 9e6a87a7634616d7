#include "cases/placement.hpp"
#include "cases/recipe.hpp"
#include "cases/suites/suite_file.hpp"
#include "cli/commands.hpp"
#include "kernels/catalogue.hpp"
#include "oracle/budget/clauses.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

std::string entry(std::string_view name, std::string_view help) {
  return fmt::format("{:<41} {}\n", name, help);
}

std::string listing(const std::string& topic) {
  std::string text;
  for (const KernelEntry& kernel : kernel_catalogue()) {
    if (topic == (kernel.is_fault() ? "faults" : "kernels"))
      text += entry(kernel.name, kernel.description);
  }
  for (const BuiltinSuite& suite : builtin_suites()) {
    if (topic == normalised(suite.name)) return std::string(suite.text);
    const bool is_sweep = suite.text.find("\nover:") != std::string_view::npos;
    if (topic == (is_sweep ? "sweeps" : "suites"))
      text += entry(suite.name, suite.text.substr(2, suite.text.find('\n') - 2));
  }
  if (topic == "contracts") {
    for (const Clause& clause : all_clauses()) text += entry(clause.name, clause.meaning);
  } else if (topic == "strides") {
    for (const Layout& layout : layouts()) text += entry(layout.name, layout.help);
  } else if (topic == "inputs") {
    for (const NamedPattern& pattern : patterns()) text += entry(pattern.name, pattern.help);
    for (const Recipe& recipe : recipes()) {
      for (const Family& family : recipe.families)
        text += entry(fmt::format("{} ({})", family.name, recipe.name), family.help);
    }
  }
  return text;
}

int list(const Arguments& arguments) {
  for (const std::string& topic :
       arguments.operands.empty() ? std::vector<std::string>{"kernels"} : arguments.operands) {
    const std::string text = listing(normalised(topic));
    if (text.empty())
      refuse_unknown("list", topic,
                     {"kernels", "faults", "suites", "sweeps", "contracts", "inputs", "strides"});
    print(stdout, text);
  }
  return 0;
}

}  // namespace

Command list_command() {
  return {"list",
          "List what is built in, or print a suite to copy",
          "WHAT",
          "kernels, faults, suites, sweeps, contracts, inputs, strides, or the name of a suite or "
          "sweep",
          {},
          "",
          list};
}

}  // namespace ulpwise
