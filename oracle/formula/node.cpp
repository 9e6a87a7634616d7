#include "oracle/formula/node.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise::engine {
namespace {

void add_axis(std::vector<Axis>& axes, const Axis& axis) {
  const auto place = std::ranges::lower_bound(axes, Access::id(axis), {}, Access::id);
  if (place == axes.end() || Access::id(*place) != Access::id(axis)) {
    axes.insert(place, axis);
  } else if (place->extent() != axis.extent() || Access::name(*place) != Access::name(axis)) {
    refuse("axes '{}' and '{}' belong to different formulas", Access::name(*place),
           Access::name(axis));
  }
}

std::vector<Axis> axes_of(const Node& node) {
  const bool uses_up = node.kind == Kind::sum || node.kind == Kind::max || node.kind == Kind::dot ||
                       node.kind == Kind::gather;
  std::vector<Axis> axes;
  for (const Axis& axis : node.along) add_axis(axes, axis);
  for (std::size_t i = 0; i < node.operands.size(); ++i) {
    for (const Axis& axis : node.operands[i]->axes) add_axis(axes, axis);
    // A gather's indices may run along the very axes that they stand for.
    if (uses_up && (i == 0 || node.kind != Kind::gather))
      std::erase_if(axes, [&](const Axis& axis) { return has_axis(node.along, axis); });
    if (node.kind == Kind::sloped) break;
  }
  return axes;
}

bool is_whole(const Node& node) {
  switch (node.kind) {
    case Kind::input: return !is_floating(node.type);
    case Kind::order: return true;
    case Kind::constant:
      return std::abs(node.number) <= 0x1p53 && node.number == std::floor(node.number);
    case Kind::pi: return false;
    default:
      return (node.kind != Kind::elementwise || keeps_whole(node.function)) &&
             std::ranges::all_of(node.operands, &Node::whole);
  }
}

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

}  // namespace

Axis Access::axis(std::string name, Shape dims, int id) {
  Axis made;
  made.name_ = std::move(name);
  made.extent_ = element_count(dims);
  made.dims_ = std::move(dims);
  made.id_ = id;
  return made;
}

std::vector<Axis> Access::stored_axes(const Formula& formula, const Binding& output) {
  std::vector<Axis> axes = output.axes;
  const Packing* packed = packing(formula);
  if (packed == nullptr) return axes;
  std::erase_if(axes, [&](const Axis& each) { return id(each) == id(packed->batch); });
  for (Axis& each : axes) {
    if (id(each) == id(packed->row)) each = axis("tokens", {packed->tokens}, id(each));
  }
  return axes;
}

Type leading_type(const Formula& formula) {
  for (const auto& input : Access::inputs(formula)) {
    if (!Access::node(input.value)->whole) return Access::node(input.value)->type;
  }
  return Type::fp32;
}

std::vector<NodePtr> roots_of(const Formula& formula) {
  std::vector<NodePtr> roots;
  for (const auto& output : Access::outputs(formula)) roots.push_back(Access::node(output.value));
  return roots;
}

std::vector<std::string_view> names_in(const Formula& formula) {
  std::vector<std::string_view> names;
  for (const NodePtr& node : in_order(roots_of(formula))) {
    if (!node->name.empty()) names.push_back(node->name);
  }
  return names;
}

NodePtr finished(Node node) {
  node.axes = axes_of(node);
  node.whole = is_whole(node);
  node.constant = node.axes.empty() && node.along.empty() && node.kind != Kind::input &&
                  std::ranges::all_of(node.operands, &Node::constant);
  node.depth = 0;
  for (const NodePtr& operand : node.operands)
    node.depth = std::max(node.depth, operand->depth + 1);
  if (node.depth > max_depth)
    refuse("the formula is more than {} steps deep at '{}'", max_depth, title_of(node));
  double elements = 1;
  for (const Axis& axis : node.axes) elements *= static_cast<double>(axis.extent());
  if (elements > max_elements)
    refuse("'{}' has {:.3g} elements, over the limit of 2^40", title_of(node), elements);
  return std::make_shared<const Node>(std::move(node));
}

std::string title_of(const Node& node) {
  if (!node.name.empty()) return node.name;
  switch (node.kind) {
    case Kind::elementwise: return name_of(node.function);
    case Kind::sum:
    case Kind::dot: return "accumulation";
    case Kind::max: return "largest element";
    case Kind::order: return "order";
    case Kind::gather: return "gather";
    case Kind::position: return "position";
    default: return node.operands.empty() ? "constant" : title_of(*node.operands[0]);
  }
}

bool has_axis(const std::vector<Axis>& axes, const Axis& axis) {
  return std::ranges::find(axes, Access::id(axis), Access::id) != axes.end();
}

Shape shape_of(const std::vector<Axis>& axes) {
  Shape shape;
  for (const Axis& axis : axes) {
    const Shape& dims = Access::dims(axis);
    if (dims.empty() && !shape.empty()) shape.back() *= axis.extent();  // A subdivision.
    shape.insert(shape.end(), dims.begin(), dims.end());
  }
  return shape;
}

void require_axes(std::string_view name, const Shape& shape, const std::vector<Axis>& axes) {
  std::vector<Axis> distinct;
  std::vector<std::string_view> names;
  for (const Axis& axis : axes) {
    add_axis(distinct, axis);
    names.push_back(Access::name(axis));
  }
  if (distinct.size() < axes.size()) refuse("tensor '{}' is given the same axis twice", name);
  if (without_ones(shape) == without_ones(shape_of(axes))) return;
  refuse("tensor '{}' has shape {}, but the other tensors call for {} ({})", name,
         shape_text(shape), shape_text(shape_of(axes)),
         names.empty() ? "a scalar" : fmt::format("{}", fmt::join(names, ",")));
}

std::vector<NodePtr> in_order(const std::vector<NodePtr>& roots) {
  std::vector<NodePtr> order;
  std::unordered_set<const Node*> seen;
  const std::function<void(const NodePtr&)> visit = [&](const NodePtr& node) {
    if (!seen.insert(node.get()).second) return;
    if (seen.size() > max_nodes)
      refuse("the formula has more than {} steps, at '{}'", max_nodes, title_of(*node));
    for (const NodePtr& operand : node->operands) visit(operand);
    order.push_back(node);
  };
  for (const NodePtr& root : roots) visit(root);
  return order;
}

std::vector<NodePtr> rewritten(const std::vector<NodePtr>& roots,
                               const std::function<NodePtr(const NodePtr&)>& change) {
  std::unordered_map<const Node*, NodePtr> changed;
  for (const NodePtr& node : in_order(roots)) {
    Node copy = *node;
    for (NodePtr& operand : copy.operands) operand = changed.at(operand.get());
    changed[node.get()] =
        change(copy.operands == node->operands ? node : finished(std::move(copy)));
  }
  std::vector<NodePtr> result;
  result.reserve(roots.size());
  for (const NodePtr& root : roots) result.push_back(changed.at(root.get()));
  return result;
}

}  // namespace ulpwise::engine
