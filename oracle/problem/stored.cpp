#include "oracle/problem/stored.hpp"

#include <algorithm>

#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {

bool stores_formula(const Problem& problem) { return normalised(problem.op()) == "formula"; }

std::vector<std::vector<std::string>> stored_lines(const Problem& problem) {
  if (std::ranges::count(problem.text("formula"), '\n') > max_steps)
    refuse("the formula has more than a million steps");
  std::vector<std::vector<std::string>> lines;
  for (const std::string& line : split(problem.text("formula"), "\n"))
    lines.push_back(split(line, " \t"));
  return lines;
}

Problem resolve_stored(const Problem& problem) {
  for (const auto& [key, text] : problem.keys()) {
    if (key != "formula") refuse("{} is not a key of a stored formula", in_quotes(key));
  }
  return Problem("formula", problem.tensors(), {{"formula", problem.text("formula")}});
}

std::vector<std::string> stored_outputs(const Problem& problem) {
  std::vector<std::string> names;
  for (const std::vector<std::string>& words : stored_lines(problem)) {
    if (words.size() > 1 && (words[0] == "output" || words[0] == "logarithm"))
      names.push_back(words[1]);
  }
  return names;
}

Type stored_leading_type(const Problem& problem) {
  for (const std::vector<std::string>& words : stored_lines(problem)) {
    if (words.size() > 2 && words[1] == "read" && is_floating(problem.tensor(words[2]).type()))
      return problem.tensor(words[2]).type();
  }
  return Type::fp32;
}

}  // namespace ulpwise
