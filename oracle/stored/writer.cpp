// Writes a formula of the public primitives as text, which reads back as the same graph.
#include <fmt/ranges.h>

#include <set>

#include "oracle/formula/node.hpp"
#include "oracle/problem/text.hpp"
#include "oracle/stored/stored.hpp"

namespace ulpwise::stored {
namespace {

using engine::Access;
using engine::Function;
using engine::Kind;
using engine::Node;
using engine::NodePtr;

const std::map<Function, std::string_view> function_verbs{
    {Function::negate, "negate"},     {Function::add, "add"},
    {Function::subtract, "subtract"}, {Function::multiply, "multiply"},
    {Function::divide, "divide"},     {Function::sqrt, "sqrt"},
    {Function::rsqrt, "rsqrt"},       {Function::exp, "exp"},
    {Function::log, "log"},           {Function::tanh, "tanh"},
    {Function::sigmoid, "sigmoid"},   {Function::erfc, "erfc"},
    {Function::sin, "sin"},           {Function::cos, "cos"},
    {Function::maximum, "maximum"},   {Function::less, "plain less"},
    {Function::equal, "plain equal"}, {Function::where, "where"},
    {Function::quotient, "quotient"}, {Function::off_by, "off-by"}};

class Writer {
 public:
  explicit Writer(const Formula& formula) : formula_(formula) {}

  std::string text() {
    std::vector<Access::Binding> outputs = Access::outputs(formula_);
    std::erase_if(outputs, [&](const auto& y) { return !formula_.problem().has(y.name); });
    std::vector<NodePtr> roots;
    roots.reserve(outputs.size());
    for (const Access::Binding& output : outputs) roots.push_back(Access::node(output.value));
    std::string steps;
    for (const NodePtr& node : engine::in_order(roots)) {
      const std::string name = fmt::format("v{}", values_.size());
      steps += fmt::format("{} {}\n", name, step(*node));
      values_[node.get()] = name;
    }
    for (const auto& [name, value, axes, is_logarithm] : outputs) {
      engine::require_axes(name, formula_.problem().tensor(name).shape(), axes);
      steps += fmt::format("{} {} {}{}\n", is_logarithm ? "logarithm" : "output", name,
                           values_.at(Access::node(value).get()), words_of(axes));
    }
    // A reader numbers the axes as they come, and their order decides how the work is tiled.
    std::string head = fmt::format("compute {}\n", name_of(engine::leading_type(formula_)));
    for (const auto& [id, axis] : axes_)
      head += fmt::format("axis {} {}\n", axis.first, fmt::join(axis.second, " "));
    return head + steps;
  }

 private:
  std::string word_of(const Axis& axis) {
    if (const auto known = axes_.find(Access::id(axis)); known != axes_.end())
      return known->second.first;
    std::string word = fmt::to_string(fmt::join(split(Access::name(axis), " \t\n"), "_"));
    while (word.empty() || !axis_words_.insert(word).second) word += "'";
    axes_[Access::id(axis)] = {word, Access::dims(axis).empty() ? Shape{1} : Access::dims(axis)};
    return word;
  }

  // Each after a blank.
  std::string words_of(const std::vector<Axis>& axes) {
    std::string words;
    for (const Axis& axis : axes) words += " " + word_of(axis);
    return words;
  }

  // An input may be a view under a name of its own, so it is found by its address.
  std::string read(const Node& node) {
    const Tensor& view = node.tensor.value();
    for (const auto& [name, tensor] : formula_.problem().tensors()) {
      const std::uintptr_t offset = (reinterpret_cast<std::uintptr_t>(view.data()) -
                                     reinterpret_cast<std::uintptr_t>(tensor.data())) /
                                    bytes_per_element(tensor.type());
      if (offset >= tensor.size() || view.type() != tensor.type()) continue;
      std::string words = fmt::format("read {} {}", name, offset);
      for (std::size_t i = 0; i < node.along.size(); ++i)
        words += fmt::format(" {} {}", word_of(node.along[i]), view.strides()[i]);
      return words;
    }
    refuse("input '{}' is no view of one of the operation's tensors", node.name);
  }

  std::string elementwise(const Node& node, const std::string& operands) {
    if (node.is(Function::hold))
      return fmt::format("hold{} {} {}", operands, name_of(node.type), node.clause);
    if (node.is(Function::round))
      return fmt::format("plain round{} {}", operands, name_of(node.type));
    if (!node.is(Function::copy)) return std::string(function_verbs.at(node.function)) + operands;
    if (!node.along.empty()) return "repeat" + operands + words_of(node.along);
    const std::vector<std::string> name = split(node.name, " \t\n");
    if (name.empty()) refuse("a value's name is blank");
    return fmt::format("name{} {}", operands, fmt::join(name, " "));
  }

  std::string step(const Node& node) {
    std::string operands;
    for (const NodePtr& operand : node.operands) operands += " " + values_.at(operand.get());
    const auto along = [&](std::string_view verb) {
      return fmt::format("{}{}{}", verb, operands, words_of(node.along));
    };
    switch (node.kind) {
      case Kind::input: return read(node);
      case Kind::constant: return "number " + number_text(node.number);
      case Kind::pi: return "pi";
      case Kind::position: return along("position");
      case Kind::elementwise: return elementwise(node, operands);
      case Kind::sum: return along("sum");
      case Kind::max: return along("max");
      case Kind::dot: return along(node.skips_zero_weights ? "weighted-sum" : "dot");
      case Kind::scan:
        return along(node.function == Function::add ? "running-sum" : "running-product");
      case Kind::scatter: return along("scatter-add");
      case Kind::variant: return fmt::format("or-under{} {}", operands, node.clause);
      case Kind::sloped: return "sloped" + operands;
      case Kind::gather: {
        std::string words = "plain gather " + values_.at(node.operands[0].get());
        for (std::size_t i = 0; i < node.along.size(); ++i)
          words += words_of({node.along[i]}) + " " + values_.at(node.operands[i + 1].get());
        return words;
      }
      default: refuse("'{}' is none of the public primitives", engine::title_of(node));
    }
  }

  const Formula& formula_;
  std::map<const Node*, std::string> values_;
  std::map<int, std::pair<std::string, Shape>> axes_;  // By id.
  std::set<std::string> axis_words_;
};

}  // namespace
}  // namespace ulpwise::stored

std::string ulpwise::stored_text(const Formula& formula) { return stored::Writer(formula).text(); }
