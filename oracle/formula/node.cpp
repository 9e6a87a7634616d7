#include "oracle/formula/node.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_map>

#include "oracle/in_order.hpp"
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
  if (node.kind == Kind::scatter)
    std::erase_if(axes, [&](const Axis& axis) { return has_axis({node.along[0]}, axis); });
  return axes;
}

bool is_whole(const Node& node) {
  switch (node.kind) {
    case Kind::input: return !is_floating(node.type);
    case Kind::stored: return node.type == Type::int64;
    case Kind::order: return true;
    case Kind::constant:
      return std::abs(node.number) <= 0x1p53 && node.number == std::floor(node.number);
    case Kind::pi: return false;
    default:
      if (node.is(Function::decided)) return true;
      return (node.kind != Kind::elementwise || keeps_whole(node.function)) &&
             std::ranges::all_of(node.operands, &Node::whole);
  }
}

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

// One at a time, since a long chain of destructors would overflow the stack.
void release(const Node* node) {
  thread_local std::vector<const Node*>* waiting = nullptr;
  if (waiting != nullptr) return waiting->push_back(node);
  std::vector<const Node*> nodes{node};
  waiting = &nodes;
  while (!nodes.empty()) {
    const std::unique_ptr<const Node> last(nodes.back());
    nodes.pop_back();
  }
  waiting = nullptr;
}

// `remake` is given each node, and a copy of it whose operands are the remade ones.
std::vector<NodePtr> remade(const std::vector<NodePtr>& roots,
                            const std::function<NodePtr(const NodePtr&, Node)>& remake) {
  std::unordered_map<const Node*, NodePtr> changed;
  for (const NodePtr& node : in_order(roots)) {
    Node copy = *node;
    for (NodePtr& operand : copy.operands) operand = changed.at(operand.get());
    changed[node.get()] = remake(node, std::move(copy));
  }
  std::vector<NodePtr> result;
  result.reserve(roots.size());
  for (const NodePtr& root : roots) result.push_back(changed.at(root.get()));
  return result;
}

const Node* unmoved(const Node* node) {
  while (node->kind == Kind::gather || node->is(Function::copy) || node->is(Function::where) ||
         node->is(Function::erring_as))
    node = node->operands[node->is(Function::where) ? 1 : 0].get();
  return node;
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

void require_within(const Window& window, std::int64_t size) {
  auto lowest = static_cast<double>(window.offset), highest = lowest;
  for (std::size_t i = 0; i < window.axes.size(); ++i) {
    const auto stride = static_cast<double>(window.strides[i]);
    (stride < 0 ? lowest : highest) += stride * static_cast<double>(window.axes[i].extent() - 1);
  }
  if (lowest < 0 || highest >= static_cast<double>(size))
    refuse("it reaches outside the {} elements of its tensor", size);
  require_axes("window", shape_of(window.axes), window.axes);
}

NodePtr view_of(std::shared_ptr<const Store> store, Window window) {
  require_within(window, store->size);
  if (store->writes.empty()) refuse("nothing is written to the store");
  const Type type = store->type;
  return finished({.kind = Kind::stored,
                   .along = std::move(window.axes),
                   .type = type,
                   .store = std::move(store),
                   .offset = window.offset,
                   .strides = std::move(window.strides)});
}

void Store::add(Write write) {
  require_within(write.window, size);
  for (const Axis& axis : write.value->axes) {
    if (!has_axis(write.window.axes, axis))
      refuse("it lacks axis {}, which its value has", Access::name(axis));
  }
  const Type own =
      write.value->whole ? Type::int64 : storage_type(*write.value).value_or(Type::fp64);
  // Whole numbers, such as a padding's zeros, take the type of the rest.
  if (type == Type::int64 || (own != Type::int64 && format_of(own).bits() > format_of(type).bits()))
    type = own;
  depth = std::max(depth, write.value->depth);
  writes.push_back(std::move(write));
}

std::optional<Type> storage_type(const Node& value) {
  const Node* node = unmoved(&value);
  // A quantised input reaches the matrix unit in its own type, whatever its zero point and scale.
  const Node* codes = node;
  while (codes->is(Function::multiply) || codes->is(Function::subtract))
    codes = unmoved(codes->operands[0].get());
  if (codes->kind == Kind::input && bytes_per_element(codes->type) == 1 &&
      codes->type != Type::boolean)
    return codes->type;
  if (node->is(Function::multiply) && is_power_of_two(*node->operands[1]) &&
      node->operands[0]->is(Function::hold))
    return node->operands[0]->type;
  const bool is_read =
      node->kind == Kind::input || (node->kind == Kind::stored && node->type != Type::fp64);
  const bool is_stored =
      (is_read && !node->whole) || node->is(Function::hold) || node->is(Function::round);
  return is_stored ? std::optional(node->type) : std::nullopt;
}

double smallest_normal_of(const Node& value) {
  const std::optional<Type> type = storage_type(value);
  const Node& node = *unmoved(&value);
  const bool is_scaled = node.is(Function::multiply) || node.is(Function::subtract);
  return type && is_floating(*type) && !is_scaled ? format_of(*type).min_normal : 0;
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
                  !node.store && std::ranges::all_of(node.operands, &Node::constant);
  node.depth = node.store ? node.store->depth : 0;
  for (const NodePtr& operand : node.operands)
    node.depth = std::max(node.depth, operand->depth + 1);
  if (node.depth > max_steps)
    refuse("the formula has more than a million steps, at '{}'", title_of(node));
  double elements = 1;
  for (const Axis& axis : node.axes) elements *= static_cast<double>(axis.extent());
  if (elements > max_elements)
    refuse("'{}' has {:.3g} elements, over the limit of 2^40", title_of(node), elements);
  return {std::make_unique<const Node>(std::move(node)).release(), release};
}

std::string title_of(const Node& node) {
  if (!node.name.empty()) return node.name;
  switch (node.kind) {
    case Kind::elementwise: return name_of(node.function);
    case Kind::sum:
    case Kind::scan:
    case Kind::scatter:
    case Kind::dot: return "accumulation";
    case Kind::stored: return "earlier value";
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

std::int64_t elements_of(const std::vector<Axis>& axes) {
  std::int64_t elements = 1;
  for (const Axis& axis : axes) elements = element_count({elements, axis.extent()});
  return elements;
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
  visit_in_order(roots, [&](const NodePtr& node) {
    if (std::ssize(order) == max_steps)
      refuse("the formula has more than a million steps, at '{}'", title_of(*node));
    order.push_back(node);
  });
  return order;
}

std::vector<NodePtr> rewritten(const std::vector<NodePtr>& roots,
                               const std::function<NodePtr(const NodePtr&)>& change) {
  return remade(roots, [&](const NodePtr& node, Node copy) {
    return change(copy.operands == node->operands ? node : finished(std::move(copy)));
  });
}

std::vector<NodePtr> with_axes(const std::vector<NodePtr>& roots,
                               const std::function<Axis(const Axis&)>& change) {
  return remade(roots, [&](const NodePtr&, Node copy) {
    for (Axis& axis : copy.along) axis = change(axis);
    return finished(std::move(copy));
  });
}

}  // namespace ulpwise::engine
