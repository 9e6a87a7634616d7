// The primitives, as users write them.
#include "oracle/formula/node.hpp"
#include "oracle/operation.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

using engine::Access;
using engine::elementwise;
using engine::Function;
using engine::value_of;

Value reduced(engine::Node node, const std::vector<Value>& operands, const Axis& axis) {
  require_within_limit(axis.extent(), fmt::format("the length of axis {}", Access::name(axis)));
  node.along = {axis};
  std::vector<Value> along_axis;
  along_axis.reserve(operands.size());
  for (const Value& operand : operands) along_axis.push_back(repeated(operand, axis));
  return value_of(std::move(node), along_axis);
}

void require_whole(const Value& value, std::string_view use) {
  if (!Access::node(value)->whole)
    refuse("{} takes whole numbers, which '{}' is not", use, title_of(*Access::node(value)));
}

Value in_type(const Value& x, Function function, Type type, std::string clause = {}) {
  if (function == Function::hold ? !is_floating(type) || type == Type::e8m0 : type == Type::boolean)
    refuse("'{}' cannot be rounded to {}", title_of(*Access::node(x)), name_of(type));
  return value_of({.kind = engine::Kind::elementwise,
                   .function = function,
                   .type = type,
                   .clause = std::move(clause)},
                  {x});
}

std::string known_clause(std::string_view clause) {
  if (!clause.empty() && !Contract(clause).has(clause)) refuse("'{}' is not one clause", clause);
  return std::string(clause);
}

}  // namespace

Value engine::value_of(Node node, const std::vector<Value>& operands) {
  for (const Value& operand : operands) node.operands.push_back(Access::node(operand));
  return Access::value(finished(std::move(node)));
}

Value engine::elementwise(Function function, const std::vector<Value>& operands) {
  return value_of({.kind = Kind::elementwise, .function = function}, operands);
}

Value::Value(double constant) : node_(engine::finished({.number = constant})) {}

Value Value::named(std::string name) const {
  // A copy, since the same node may be in use under another name, and errs only once.
  return value_of({.kind = engine::Kind::elementwise, .name = std::move(name)}, {*this});
}

Value Value::rounded_to(Type type) const { return in_type(*this, Function::round, type); }

Value Value::held_in(Type type, std::string_view clause) const {
  return in_type(*this, Function::hold, type, known_clause(clause));
}

Value Value::off_by_rounding(const Value& size) const {
  return elementwise(Function::off_by, {*this, size});
}

Value Value::or_under(std::string_view clause, const Value& other) const {
  return value_of({.kind = engine::Kind::variant, .clause = known_clause(clause)}, {*this, other});
}

Value Value::with_slope(const Value& x, const Value& slope) const {
  return value_of({.kind = engine::Kind::sloped}, {*this, x, slope});
}

Value Value::without_gradient() const { return value_of({.kind = engine::Kind::sloped}, {*this}); }

Value engine::taken_as_exact(const Value& x) { return elementwise(Function::erring_as, {x, 0}); }
Value engine::error_of(const Value& x) { return elementwise(Function::erring_as, {0, x}); }

Value engine::either_side(const Value& step) {
  Node node = *Access::node(step);
  node.either_side = true;
  return Access::value(finished(std::move(node)));
}

Value operator-(const Value& x) { return elementwise(Function::negate, {x}); }
Value operator+(const Value& x, const Value& y) { return elementwise(Function::add, {x, y}); }
Value operator-(const Value& x, const Value& y) { return elementwise(Function::subtract, {x, y}); }
Value operator*(const Value& x, const Value& y) { return elementwise(Function::multiply, {x, y}); }
Value operator/(const Value& x, const Value& y) { return elementwise(Function::divide, {x, y}); }
Value square(const Value& x) { return x * x; }
Value sqrt(const Value& x) { return elementwise(Function::sqrt, {x}); }
Value rsqrt(const Value& x) { return elementwise(Function::rsqrt, {x}); }
Value exp(const Value& x) { return elementwise(Function::exp, {x}); }
Value log(const Value& x) { return elementwise(Function::log, {x}); }
Value tanh(const Value& x) { return elementwise(Function::tanh, {x}); }
Value sigmoid(const Value& x) { return elementwise(Function::sigmoid, {x}); }
Value erfc(const Value& x) { return elementwise(Function::erfc, {x}); }
Value sin(const Value& x) { return elementwise(Function::sin, {x}); }
Value cos(const Value& x) { return elementwise(Function::cos, {x}); }
Value abs(const Value& x) { return maximum(x, maximum(-x, 0)); }
Value maximum(const Value& x, const Value& y) { return elementwise(Function::maximum, {x, y}); }
Value pi() { return value_of({.kind = engine::Kind::pi}); }

Value operator<(const Value& x, const Value& y) { return elementwise(Function::less, {x, y}); }
Value equal(const Value& x, const Value& y) { return elementwise(Function::equal, {x, y}); }
Value where(const Value& condition, const Value& then, const Value& otherwise) {
  return elementwise(Function::where, {condition, then, otherwise});
}

Value position(const Axis& axis) {
  return value_of({.kind = engine::Kind::position, .along = {axis}});
}

Value quotient(const Value& x, const Value& y) {
  for (const Value& operand : {x, y}) require_whole(operand, "a quotient");
  return elementwise(Function::quotient, {x, y});
}

Value gather(const Value& x, const std::vector<std::pair<Axis, Value>>& indices) {
  engine::Node node{.kind = engine::Kind::gather};
  std::vector<Value> operands{x};
  for (const auto& [axis, index] : indices) {
    require_whole(index, "a gather");
    if (!engine::has_axis(Access::node(x)->axes, axis) || engine::has_axis(node.along, axis))
      refuse("'{}' has no axis {} left to gather", title_of(*Access::node(x)), Access::name(axis));
    node.along.push_back(axis);
    operands.push_back(index);
  }
  return value_of(std::move(node), operands);
}

Value repeated(const Value& x, const Axis& axis) {
  if (engine::has_axis(Access::node(x)->axes, axis)) return x;
  return value_of({.kind = engine::Kind::elementwise, .along = {axis}}, {x});
}

Value sum(const Value& x, const Axis& axis) {
  return reduced({.kind = engine::Kind::sum}, {x}, axis);
}

Value mean(const Value& x, const Axis& axis) {
  return sum(x, axis) / Value(static_cast<double>(axis.extent())).named("count");
}

Value running_sum(const Value& x, const Axis& axis) {
  return reduced({.kind = engine::Kind::scan, .function = Function::add}, {x}, axis);
}

Value running_product(const Value& x, const Axis& axis) {
  return reduced({.kind = engine::Kind::scan, .function = Function::multiply}, {x}, axis);
}

Value product(const Value& x, const Axis& axis) {
  if (axis.extent() == 0) return 1;
  return gather(running_product(x, axis), {{axis, static_cast<double>(axis.extent() - 1)}});
}

Value scatter_add(const Value& x, const Value& index, const Axis& axis, const Axis& to) {
  require_whole(index, "a scatter");
  require_within_limit(axis.extent(), fmt::format("the length of axis {}", Access::name(axis)));
  const Value terms = repeated(x, axis), places = repeated(index, axis);
  for (const Value& operand : {terms, places}) {
    if (engine::has_axis(Access::node(operand)->axes, to))
      refuse("'{}' already has axis {}", title_of(*Access::node(operand)), Access::name(to));
  }
  return value_of({.kind = engine::Kind::scatter, .along = {axis, to}}, {terms, places});
}

Value max(const Value& x, const Axis& axis) {
  return reduced({.kind = engine::Kind::max}, {x}, axis);
}

Value dot(const Value& x, const Value& y, const Axis& axis) {
  return reduced({.kind = engine::Kind::dot}, {x, y}, axis);
}

Value engine::dot_in_parts(const Value& x, const Value& y, const Axis& axis,
                           bool skips_zero_weights) {
  return reduced(
      {.kind = engine::Kind::dot, .skips_zero_weights = skips_zero_weights, .in_parts = true},
      {x, y}, axis);
}

Value weighted_sum(const Value& weights, const Value& values, const Axis& axis) {
  return reduced({.kind = engine::Kind::dot, .skips_zero_weights = true}, {weights, values}, axis);
}

}  // namespace ulpwise
