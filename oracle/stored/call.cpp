// Puts the formula of an operation of the catalogue inside a stored one. The call names only the
// axes that the operation works along. Its others have an extent of 1 and are dropped, and values
// carry their own batch axes through it.
#include <ulpwise/oracle.hpp>

#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"
#include "oracle/stored/line.hpp"

namespace ulpwise::stored {
namespace {

using engine::Access;
using engine::Kind;
using engine::Node;
using engine::NodePtr;

class CallReader {
 public:
  explicit CallReader(Line& line) : scope_(line.scope), problem_(line.word()) {
    while (!line.takes("from")) {
      const std::string first = line.word();
      if (first == "tensor" || first == "result") {
        add_tensor(line, first == "result");
      } else if (first == "contract") {
        contract_ = Contract(line.word());
      } else {
        problem_.set(first, line.word());
      }
    }
    source_ = line.rest();
  }

  Value result() {
    const Formula formula = scope_.of_catalogue(resolve(problem_));
    const auto& outputs = Access::outputs(formula);
    const auto output = std::ranges::find(outputs, result_, &Access::Binding::name);
    if (output == outputs.end()) refuse("it has no result {}", in_quotes(result_));
    match(result_, output->axes);
    for (const auto& input : Access::inputs(formula)) {
      if (values_.contains(input.name)) match(input.name, input.axes);
    }
    std::map<const Node*, NodePtr> moved;
    for (const NodePtr& node : engine::in_order({Access::node(output->value)})) {
      Node copy = *node;
      for (NodePtr& operand : copy.operands) operand = moved.at(operand.get());
      moved[node.get()] = Access::node(in_caller(std::move(copy)));
    }
    return Access::value(moved.at(Access::node(output->value).get()));
  }

 private:
  // NAME TYPE RANK, an axis or 1 for each of those, and then an input's value or - for none.
  void add_tensor(Line& line, bool is_result) {
    static const double zero = 0;
    const std::string name = line.word();
    const Type type = line.type();
    Shape shape;
    std::vector<Axis>& axes = axes_[name];
    for (std::int64_t rank = line.integer(); rank > 0; --rank)
      shape.push_back(line.takes("1") ? 1 : axes.emplace_back(line.axis()).extent());
    if (is_result) {
      result_ = name;
    } else if (!line.takes("-")) {
      values_.emplace(name, line.value());
    }
    // A formula may depend on a tensor's elements, as on an expert layer's routing.
    const Node* given = values_.contains(name) ? Access::node(values_.at(name)).get() : nullptr;
    const bool is_read = given != nullptr && given->tensor && given->type == type &&
                         std::ranges::equal(given->along, axes, {}, Access::id, Access::id);
    Shape strides(shape.size(), 0);
    for (std::size_t dim = 0, next = 0; is_read && dim < shape.size(); ++dim) {
      if (shape[dim] != 1) strides[dim] = given->tensor->strides()[next++];
    }
    problem_.set(name, is_read ? given->tensor->restrided(shape, strides)
                               : Tensor::view(type, shape, &zero, strides));
  }

  void match(const std::string& name, std::vector<Axis> own) {
    std::erase_if(own, [](const Axis& axis) { return axis.extent() == 1; });
    const std::vector<Axis>& given = axes_.at(name);
    if (!std::ranges::equal(own, given, {}, &Axis::extent, &Axis::extent))
      refuse("the axes of '{}' are not those that {} works along", name, problem_.op());
    for (std::size_t i = 0; i < own.size(); ++i) {
      const Axis& known = mapped_.emplace(Access::id(own[i]), given[i]).first->second;
      if (Access::id(known) != Access::id(given[i]))
        refuse("'{}' has another axis for {} than the other tensors", name, Access::name(own[i]));
    }
  }

  Axis mapped(const Axis& own) {
    const auto found = mapped_.find(Access::id(own));
    if (found != mapped_.end()) return found->second;
    return scope_.axis(fmt::format("{} of {}", Access::name(own), own.extent()), own.extent());
  }

  // Its operands are already the caller's.
  Value in_caller(Node node) {
    if (node.kind == Kind::input && values_.contains(node.name)) return values_.at(node.name);
    const std::vector<Axis> along = std::exchange(node.along, {});
    Shape extents, strides;
    for (std::size_t i = 0; i < along.size(); ++i) {
      if (along[i].extent() == 1) {
        if (node.kind == Kind::gather) node.operands[i + 1] = nullptr;
        continue;
      }
      extents.push_back(node.along.emplace_back(mapped(along[i])).extent());
      if (node.tensor) strides.push_back(node.tensor->strides()[i]);
    }
    std::erase(node.operands, nullptr);
    if (node.tensor) node.tensor = node.tensor->restrided(extents, strides);

    const auto operand = [&](std::size_t i) { return Access::value(node.operands[i]); };
    if (node.along.empty() && !along.empty() && node.kind != Kind::input) {
      if (node.kind == Kind::position) return 0;
      return node.kind == Kind::dot ? operand(0) * operand(1) : operand(0);
    }
    // A value that the caller broadcasts lacks the axis.
    const std::size_t used_up = node.kind == Kind::dot ? 2 : node.operands.empty() ? 0 : 1;
    for (std::size_t i = 0; i < used_up && node.kind != Kind::elementwise; ++i) {
      for (const Axis& axis : node.along)
        node.operands[i] = Access::node(repeated(operand(i), axis));
    }
    if (!node.clause.empty() && contract_.has(node.clause)) node.clause.clear();
    node.is_catalogued = true;
    if (!node.name.empty()) node.name += fmt::format(" ({})", source_);
    return Access::value(engine::finished(std::move(node)));
  }

  Scope& scope_;
  Problem problem_;
  Contract contract_;
  std::string result_, source_;
  std::map<std::string, std::vector<Axis>> axes_;
  std::map<std::string, Value> values_;
  std::map<int, Axis> mapped_;  // By the id of the operation's own axis.
};

}  // namespace

Value call_of(Line& line) { return CallReader(line).result(); }

}  // namespace ulpwise::stored
