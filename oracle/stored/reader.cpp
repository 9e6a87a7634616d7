#include <fmt/ranges.h>

#include "oracle/formula/array.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"
#include "oracle/stored/line.hpp"
#include "oracle/stored/stored.hpp"

namespace ulpwise {
namespace stored {

const Axis& Scope::axis(const std::string& name, std::int64_t extent) {
  if (const auto found = axes.find(name); found != axes.end()) return found->second;
  if (axes.size() == engine::axis_ids) refuse("it has more than {} axes", engine::axis_ids);
  if (extent < 0) refuse("axis {} has an extent of {}", name, extent);
  const Axis made = engine::Access::axis(name, {extent}, static_cast<int>(axes.size()));
  return axes.emplace(name, made).first->second;
}

std::string Line::word() {
  if (is_done()) refuse("it ends too soon");
  return words_[next_++];
}

bool Line::takes(std::string_view wanted) {
  const bool is_next = !is_done() && words_[next_] == wanted;
  next_ += is_next ? 1 : 0;
  return is_next;
}

std::string Line::rest() {
  std::string text = word();
  while (!is_done()) text += " " + word();
  return text;
}

std::int64_t Line::integer() { return parse_integer(word(), "a word"); }
double Line::number() { return parse_number(word(), "a word"); }
Type Line::type() { return type_named(word()); }

Axis Line::axis() {
  const std::string name = word();
  if (!scope.axes.contains(name)) refuse("{} is not an axis", in_quotes(name));
  return scope.axes.at(name);
}

Value Line::value() {
  const std::string name = word();
  if (!scope.values.contains(name)) refuse("{} is not an earlier value", in_quotes(name));
  return scope.values.at(name);
}

namespace {

std::vector<std::vector<std::string>> lines_in(const Problem& problem) {
  std::vector<std::vector<std::string>> lines;
  for (const std::string& line : split(problem.text("formula"), "\n"))
    lines.push_back(split(line, " \t"));
  return lines;
}

void add_output(Formula& formula, Line& line, bool is_logarithm) {
  const std::string name = line.word();
  const Value value = line.value();
  std::vector<Axis> axes;
  while (!line.is_done()) axes.push_back(line.axis());
  // One that is missing would pass unjudged.
  formula.problem().tensor(name);
  is_logarithm ? formula.logarithm(name, value, axes) : formula.output(name, value, axes);
}

void read(Formula& formula, Line& line) {
  if (line.takes("compute")) {
    // A formula computes as its first floating-point input says.
    formula.input("compute type", Tensor(line.type(), {}), {});
  } else if (line.takes("axis")) {
    const std::string name = line.word();
    if (line.scope.axes.contains(name)) refuse("axis {} is defined twice", in_quotes(name));
    line.scope.axis(name, line.integer());
  } else if (line.takes("output")) {
    add_output(formula, line, false);
  } else if (line.takes("logarithm")) {
    add_output(formula, line, true);
  } else {
    const std::string name = line.word();
    if (!line.scope.values.emplace(name, step_of(line, formula.problem())).second)
      refuse("{} is defined twice", in_quotes(name));
  }
  if (!line.is_done()) refuse("{} is left over", in_quotes(line.rest()));
}

}  // namespace
}  // namespace stored

bool stores_formula(const Problem& problem) { return normalised(problem.op()) == "formula"; }

Formula stored_formula(const Problem& problem) {
  Formula formula(problem);
  stored::Scope scope;
  for (const std::vector<std::string>& words : stored::lines_in(problem)) {
    try {
      stored::Line line(words, scope);
      stored::read(formula, line);
    } catch (const BadInput& error) {
      refuse("in the formula, at {}: {}", in_quotes(fmt::format("{}", fmt::join(words, " "))),
             error.what());
    }
  }
  return formula;
}

Problem resolve_stored(const Problem& problem) {
  for (const auto& [key, text] : problem.keys()) {
    if (key != "formula") refuse("{} is not a key of a stored formula", in_quotes(key));
  }
  return Problem("formula", problem.tensors(), {{"formula", problem.text("formula")}});
}

std::vector<std::string> stored_outputs(const Problem& problem) {
  std::vector<std::string> names;
  for (const std::vector<std::string>& words : stored::lines_in(problem)) {
    if (words.size() > 1 && (words[0] == "output" || words[0] == "logarithm"))
      names.push_back(words[1]);
  }
  return names;
}

Type stored_leading_type(const Problem& problem) {
  for (const std::vector<std::string>& words : stored::lines_in(problem)) {
    if (words.size() > 2 && words[1] == "read" && is_floating(problem.tensor(words[2]).type()))
      return problem.tensor(words[2]).type();
  }
  return Type::fp32;
}

}  // namespace ulpwise
