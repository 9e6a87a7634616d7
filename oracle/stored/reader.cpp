#include <fmt/ranges.h>

#include "oracle/problem/shape.hpp"
#include "oracle/problem/stored.hpp"
#include "oracle/problem/text.hpp"
#include "oracle/stored/line.hpp"
#include "oracle/stored/stored.hpp"

namespace ulpwise {
namespace stored {

const Axis& Scope::axis(const std::string& name, std::int64_t extent) {
  if (const auto found = axes.find(name); found != axes.end()) return found->second;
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
  return engine::Access::value(operands.emplace_back(engine::Access::node(scope.values.at(name))));
}

engine::Window Line::window() {
  engine::Window window{.offset = integer()};
  while (!is_done()) {
    window.axes.push_back(axis());
    window.strides.push_back(integer());
  }
  return window;
}

std::shared_ptr<engine::Store> Line::store(bool to_write) {
  const std::string name = word();
  if (!scope.stores.contains(name)) refuse("{} is not a store", in_quotes(name));
  auto& [found, was_viewed] = scope.stores.at(name);
  if (to_write && was_viewed) refuse("{} is written after it was viewed", in_quotes(name));
  was_viewed = !to_write;
  return found;
}

namespace {

void add_store(Line& line) {
  const std::string name = line.word();
  const auto store =
      std::make_shared<engine::Store>(engine::Store{element_count({line.integer()})});
  if (!line.scope.stores.try_emplace(name, store, false).second)
    refuse("store {} is defined twice", in_quotes(name));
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
    Shape dims{line.integer()};
    while (!line.is_done()) dims.push_back(line.integer());
    line.scope.axis(name, dims.size() == 1 ? dims[0] : element_count(dims));
    Axis& axis = line.scope.axes.at(name);
    axis = engine::Access::with_dims(axis, dims);
  } else if (line.takes("store")) {
    add_store(line);
  } else if (line.takes("write")) {
    const std::shared_ptr<engine::Store> store = line.store(true);
    const Value value = line.value();
    store->add({engine::Access::node(value), line.window()});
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

Formula stored_formula(const Problem& problem, FormulaOf of_catalogue) {
  Formula formula(problem);
  stored::Scope scope{.of_catalogue = of_catalogue};
  for (const std::vector<std::string>& words : stored_lines(problem)) {
    try {
      stored::Line line(words, scope);
      stored::read(formula, line);
    } catch (const BadInput& error) {
      // A call ends with the line that it came from, which says more than its words do.
      const auto source = std::ranges::find(words, "from");
      if (source != words.end() && source + 1 != words.end())
        refuse("in the call at {}: {}",
               printable(fmt::format("{}", fmt::join(source + 1, words.end(), " "))), error.what());
      refuse("in the formula, at {}: {}", in_quotes(fmt::format("{}", fmt::join(words, " "))),
             error.what());
    }
  }
  return formula;
}

}  // namespace ulpwise
