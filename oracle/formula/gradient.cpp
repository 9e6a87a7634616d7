#include "oracle/formula/gradient.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace ulpwise::engine {
namespace {

using Gradient = std::optional<Value>;  // None where it is zero.

// `g` is the gradient of y, which is the node's value.
Gradient through_function(const Node& node, const Value& y, std::size_t which, const Value& g) {
  const Value a = Access::value(node.operands.front()), b = Access::value(node.operands.back());
  switch (node.function) {
    case Function::copy:
    case Function::round:
    case Function::add: return g;
    case Function::hold: return g.held_in(node.type, node.clause);
    case Function::loose:
    case Function::erring_as:
    case Function::off_by: return which == 0 ? Gradient(g) : std::nullopt;
    case Function::negate: return -g;
    case Function::subtract: return which == 0 ? g : -g;
    case Function::multiply: return g * (which == 0 ? b : a);
    case Function::divide: return which == 0 ? g / b : -(g * y / b);
    case Function::sqrt: return g / y * 0.5;
    case Function::rsqrt: return g * y * y * y * -0.5;
    case Function::exp: return g * y;
    case Function::log: return g / a;
    case Function::tanh: return g * (1 - square(y));
    case Function::sigmoid: return g * (y * (1 - y));
    case Function::erfc: return g * (exp(-square(a)) * (-2 / sqrt(pi())));
    case Function::sin: return g * cos(a);
    case Function::cos: return -(g * sin(a));
    case Function::exp2: return g * y * log(Value(2));
    case Function::log2: return g / (a * log(Value(2)));
    case Function::log1p: return g / (1 + a);
    case Function::atan2: return g * (which == 0 ? b : -a) / (square(a) + square(b));
    case Function::expm1: return g * (y + 1);
    case Function::maximum: return which == 0 ? where(b < a, g, 0) : where(b < a, 0, g);
    case Function::where:
      if (which == 0) break;
      return which == 1 ? where(a, g, 0) : where(a, 0, g);
    case Function::decoded:
    case Function::code:
    case Function::bit_and:
    case Function::decided:
    case Function::floor:
    case Function::nearest:
    case Function::less:
    case Function::equal:
    case Function::quotient: break;
  }
  return std::nullopt;
}

// What a value that was repeated along some of `axes` gets from all its copies.
Value summed_down(Value g, const std::vector<Axis>& axes, const Node& to) {
  for (const Axis& axis : axes) {
    if (!has_axis(to.axes, axis)) g = sum(g, axis);
  }
  return g;
}

Value through_dot(const Node& node, std::size_t which, const Value& g) {
  const Node& to = *node.operands[which];
  const Value other = Access::value(node.operands[1 - which]);
  std::vector<Axis> spare = node.axes;
  std::erase_if(spare, [&](const Axis& axis) { return has_axis(to.axes, axis); });
  if (spare.empty()) return g * other;
  const Axis longest = std::ranges::max(spare, {}, &Axis::extent);
  std::erase_if(spare, [&](const Axis& axis) { return Access::id(axis) == Access::id(longest); });
  return summed_down(dot(g, other, longest), spare, to);
}

// The same axis under a second name.
Axis twin_of(const Axis& axis) {
  const int id = Access::id(axis), step = id / run_of_ids % 2 == 0 ? run_of_ids : -run_of_ids;
  return Access::axis(Access::name(axis) + "'", Access::dims(axis), id + step);
}

// A scatter: each place gets the sum of the gradients whose indices name it.
Value through_gather(const Node& node, const Value& g) {
  // An index may run along the axis that it stands for, which is then summed under another name.
  std::vector<Axis> axes = node.axes;
  std::vector<std::pair<Axis, Value>> renamed;
  for (Axis& axis : axes) {
    if (!has_axis(node.along, axis)) continue;
    const Axis twin = twin_of(axis);
    renamed.emplace_back(std::exchange(axis, twin), position(twin));
  }
  const auto rename = [&](Value value) {
    for (const auto& [axis, index] : renamed)
      value = gather(repeated(value, axis), {{axis, index}});
    return value;
  };
  Value picked = rename(g);
  const auto index_of = [&](std::size_t i) { return rename(Access::value(node.operands[i + 1])); };
  const std::vector<Axis> of_first = Access::node(index_of(0))->axes;
  const auto writers = std::ranges::find_if(
      of_first, [&](const Axis& axis) { return !has_axis(node.operands[0]->axes, axis); });
  for (std::size_t i = node.along.size(); i-- > 0;) {
    if (i > 0 || writers == of_first.end()) {
      picked = where(equal(position(node.along[i]), index_of(i)), picked, 0);
    } else {
      picked = scatter_add(picked, index_of(0), *writers, node.along[0]);
      std::erase_if(axes, [&](const Axis& axis) { return has_axis({*writers}, axis); });
    }
  }
  return summed_down(picked, axes, *node.operands[0]);
}

Value through_scatter(const Node& node, const Value& g) {
  const Axis& to = node.along[1];
  const Value index = Access::value(node.operands[1]);
  const Value is_inside = (-1 < index) * (index < static_cast<double>(to.extent()));
  const Value picked = where(is_inside, gather(repeated(g, to), {{to, index * is_inside}}), 0);
  return summed_down(picked, Access::node(picked)->axes, *node.operands[0]);
}

Value through_scan(const Node& node, const Value& y, const Value& g) {
  const Axis& axis = node.along[0];
  const Value mirror = static_cast<double>(axis.extent() - 1) - position(axis);
  const auto from_the_end = [&](const Value& terms) {
    const Value sums = running_sum(gather(repeated(terms, axis), {{axis, mirror}}), axis);
    return gather(sums, {{axis, mirror}});
  };
  if (node.function == Function::add) return from_the_end(g);
  // The first zero gets the products that have a 1 in its place. Those after it get nothing.
  const Value x = Access::value(node.operands[0]), is_zero = equal(x, 0);
  const Value is_first = is_zero * equal(running_sum(is_zero, axis), 1);
  const Value without_it = running_product(where(is_first, 1, x), axis);
  return where(is_zero, is_first * from_the_end(g * without_it), from_the_end(g * y) / x);
}

Gradient through(const NodePtr& node, std::size_t which, const Value& g) {
  const Value y = Access::value(node), x = Access::value(node->operands[which]);
  Gradient result;
  switch (node->kind) {
    case Kind::dot: return through_dot(*node, which, g);
    case Kind::gather: return which == 0 ? Gradient(through_gather(*node, g)) : std::nullopt;
    case Kind::scatter: return which == 0 ? Gradient(through_scatter(*node, g)) : std::nullopt;
    case Kind::scan: return through_scan(*node, y, g);
    case Kind::max: return where(equal(x, y), g / sum(equal(x, y), node->along[0]), 0);
    case Kind::elementwise: result = through_function(*node, y, which, g); break;
    case Kind::sloped:
      if (which == 1) result = g * Access::value(node->operands[2]);
      break;
    default:
      if (which == 0) result = g;
  }
  if (result) result = summed_down(*result, node->axes, *node->operands[which]);
  return result;
}

}  // namespace

std::vector<Value> gradients(const Value& y, const Value& dy, const std::vector<Value>& xs) {
  const std::vector<NodePtr> order = in_order({Access::node(y)});
  std::unordered_set<const Node*> depends;
  for (const Value& x : xs) depends.insert(Access::node(x).get());
  for (const NodePtr& node : order) {
    for (const NodePtr& operand : node->operands) {
      if (depends.contains(operand.get())) depends.insert(node.get());
    }
  }

  std::unordered_map<const Node*, Gradient> of;
  of[order.back().get()] = summed_down(dy, Access::node(dy)->axes, *order.back());
  for (auto node = order.rbegin(); node != order.rend(); ++node) {
    Gradient& g = of[node->get()];
    if (!g) continue;
    if (!(*node)->name.empty()) g = g->named("gradient of " + (*node)->name);
    for (std::size_t which = 0; which < (*node)->operands.size(); ++which) {
      const Node* operand = (*node)->operands[which].get();
      const Gradient part = depends.contains(operand) ? through(*node, which, *g) : std::nullopt;
      if (part) of[operand] = of[operand] ? *of[operand] + *part : *part;
    }
  }
  std::vector<Value> result;
  result.reserve(xs.size());
  for (const Value& x : xs) result.push_back(of[Access::node(x).get()].value_or(0));
  return result;
}

}  // namespace ulpwise::engine

ulpwise::Value ulpwise::gradient(const Value& y, const Value& dy, const Value& x) {
  return engine::gradients(y, dy, {x}).front();
}
