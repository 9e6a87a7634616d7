// What each verb of a stored formula means: a primitive, or a composition of some.
#include "oracle/formula/library.hpp"
#include "oracle/numbers/load.hpp"
#include "oracle/problem/text.hpp"
#include "oracle/stored/line.hpp"

namespace ulpwise::stored {
namespace {

using engine::Access;
using engine::either_side;
using engine::elementwise;
using engine::Function;
using engine::Kind;
using engine::Node;
using engine::NodePtr;
using engine::value_of;

Value floor_of(const Value& x) { return either_side(elementwise(Function::floor, {x})); }
Value is_less(const Value& x, const Value& y) { return either_side(x < y); }
Value minimum(const Value& x, const Value& y) { return -maximum(-x, -y); }

// A strided window on a tensor's row-major elements.
Value read(Line& line, const Problem& problem) {
  const std::string name = line.word();
  const Tensor tensor = row_major(problem.tensor(name));
  const engine::Window window = line.window();
  engine::require_within(window, tensor.size());
  Shape extents(window.axes.size());
  std::ranges::transform(window.axes, extents.begin(), &Axis::extent);
  return value_of({.kind = Kind::input,
                   .along = window.axes,
                   .type = tensor.type(),
                   .tensor = tensor.restrided(extents, window.strides, window.offset),
                   .name = name});
}

Value viewed(Line& line) {
  const std::shared_ptr<const engine::Store> store = line.store(false);
  return Access::value(engine::view_of(store, line.window()));
}

Value gathered(Line& line) {
  const Value x = line.value();
  std::vector<std::pair<Axis, Value>> indices;
  Value along_all = x;
  do {
    const Axis axis = line.axis();
    indices.emplace_back(axis, line.value());
    along_all = repeated(along_all, axis);
  } while (!line.is_done());
  Node node = *Access::node(gather(along_all, indices));
  node.rearranges = true;
  return value_of(std::move(node));
}

// Products keep the sign and are exact for small integers. Libraries' pow is exp(y log x) at worst.
Value power(const Value& x, double exponent) {
  if (exponent == 0) return 1;
  if (exponent == 1) return x;
  if (exponent == 0.5) return sqrt(x);
  if (exponent == -0.5) return rsqrt(x);
  if (exponent != std::floor(exponent) || std::abs(exponent) > 0x1p20)
    return exp(exponent * log(x));
  if (exponent < 0) return 1 / power(x, -exponent);
  const Value even = square(power(x, std::floor(exponent / 2)));
  return std::fmod(exponent, 2) == 0 ? even : even * x;
}

// Terms that atomics add to a tensor of `type`, so that each partial sum is rounded to it. In any
// order, none passes the larger of the positive and the negative terms' totals. n terms take n - 1
// roundings, of which the caller holds the last.
Value added_in(const Value& total, const Value& magnitude, const Value& count, Type type) {
  const Value bound = (magnitude + abs(total)) * 0.5;
  const double in_fp32_roundings = format_of(type).unit_roundoff / 0x1p-24;
  return total.off_by_rounding(bound * maximum(count - 2, 0) * in_fp32_roundings);
}

Value recast(const Value& x, bool to_code, Type type) {
  if (!is_floating(type) || type == Type::fp64) refuse("{} has no codes here", name_of(type));
  const Function function = to_code ? Function::code : Function::decoded;
  return value_of(
      {.kind = Kind::elementwise, .function = function, .type = type, .either_side = to_code}, {x});
}

// With `type` for the arithmetic of the steps that are not yet in `done`.
NodePtr computed_in(Type type, const NodePtr& node, std::map<const Node*, NodePtr>& done) {
  if (const auto found = done.find(node.get()); found != done.end()) return found->second;
  Node copy = *node;
  copy.compute = type;
  for (NodePtr& operand : copy.operands) operand = computed_in(type, operand, done);
  return done[node.get()] = engine::finished(std::move(copy));
}

Value step_in_type(Line& line, const Problem& problem) {
  const Type type = line.type();
  if (type != Type::fp32 && type != Type::fp64) refuse("no step is computed in {}", name_of(type));
  if (line.takes("in")) refuse("it has two types");
  const Value value = step_of(line, problem);
  std::map<const Node*, NodePtr> done;
  for (const NodePtr& operand : line.operands) done[operand.get()] = operand;
  return Access::value(computed_in(type, Access::node(value), done));
}

// A comparison, a rounding or a gather as <ulpwise/formula.hpp> has it.
Value plain_step(Line& line, const Problem& problem) {
  if (line.takes("plain") || line.takes("in")) refuse("'plain' stands just before a verb");
  Node node = *Access::node(step_of(line, problem));
  node.either_side = node.rearranges = false;
  return value_of(std::move(node));
}

using Unary = Value (*)(const Value&);
using Binary = Value (*)(const Value&, const Value&);

const std::map<std::string_view, Unary> unary{
    {"negate", [](const Value& x) { return -x; }},
    {"abs", abs},
    {"sqrt", sqrt},
    {"rsqrt", rsqrt},
    {"exp", exp},
    {"log", log},
    {"tanh", tanh},
    {"sigmoid", sigmoid},
    {"erfc", erfc},
    {"sin", sin},
    {"cos", cos},
    {"floor", floor_of},
    {"nearest", [](const Value& x) { return either_side(elementwise(Function::nearest, {x})); }},
    {"ceil", [](const Value& x) { return -floor_of(-x); }},
    {"trunc", [](const Value& x) { return floor_of(maximum(x, 0)) - floor_of(maximum(-x, 0)); }},
    {"exp2", [](const Value& x) { return elementwise(Function::exp2, {x}); }},
    {"log2", [](const Value& x) { return elementwise(Function::log2, {x}); }},
    {"log1p", [](const Value& x) { return elementwise(Function::log1p, {x}); }},
    {"expm1", [](const Value& x) { return elementwise(Function::expm1, {x}); }},
    {"decided", [](const Value& x) { return elementwise(Function::decided, {x}); }},
    {"erf", [](const Value& x) { return 1 - erfc(x); }},
};

const std::map<std::string_view, Binary> binary{
    {"add", [](const Value& x, const Value& y) { return x + y; }},
    {"subtract", [](const Value& x, const Value& y) { return x - y; }},
    {"multiply", [](const Value& x, const Value& y) { return x * y; }},
    {"divide", [](const Value& x, const Value& y) { return x / y; }},
    {"quotient", quotient},
    {"atan2",
     [](const Value& y, const Value& x) {
       return elementwise(Function::atan2, {y, x});
     }},
    {"bit-and",
     [](const Value& x, const Value& y) {
       return elementwise(Function::bit_and, {x, y});
     }},
    {"maximum", maximum},
    {"minimum", minimum},
    {"less", is_less},
    {"off-by", [](const Value& x, const Value& size) { return x.off_by_rounding(size); }},
    {"equal", [](const Value& x, const Value& y) { return either_side(equal(x, y)); }},
    {"ranked",
     [](const Value& index, const Value& by) {
       return value_of({.kind = Kind::elementwise,
                        .function = Function::loose,
                        .either_side = true,
                        .is_ranked = true},
                       {index, by});
     }},
    {"loose",
     [](const Value& x, const Value& by) {
       return either_side(elementwise(Function::loose, {x, by}));
     }},
};

Value activated(Line& line, bool wants_slope) {
  const std::string name = line.word();
  if (name != "silu" && name != "gelu-tanh" && name != "gelu-erf")
    refuse("{} is not an activation", in_quotes(name));
  const Value x = line.value(), y = activation(name, x);
  return wants_slope ? gradient(y, 1, x) : y;
}

// Those whose first word is a value.
Value step_from(const std::string& verb, const Value& x, Line& line) {
  if (unary.contains(verb)) return unary.at(verb)(x);
  if (binary.contains(verb)) return binary.at(verb)(x, line.value());
  if (verb == "name") return x.named(line.rest());
  if (verb == "hold") {
    const Type type = line.type();
    return x.held_in(type, line.is_done() ? "" : line.word());
  }
  if (verb == "repeat") return repeated(x, line.axis());
  if (verb == "sloped" && line.is_done()) return x.without_gradient();
  if (verb == "round") return either_side(x.rounded_to(line.type()));
  if (verb == "code" || verb == "decoded") return recast(x, verb == "code", line.type());
  if (verb == "power") return power(x, line.number());
  if (verb == "sum") return sum(x, line.axis());
  if (verb == "running-sum") return running_sum(x, line.axis());
  if (verb == "running-product") return running_product(x, line.axis());
  if (verb == "product") return product(x, line.axis());
  if (verb == "variance") {
    const Axis axis = line.axis();
    return variance_of(x, mean(x, axis), axis);
  }
  if (verb == "max") return max(x, line.axis());
  if (verb == "max-or-nan") {
    Value most = max(x, line.axis());
    Node node = *Access::node(most);
    if (node.kind != Kind::max) return most;
    node.function = Function::maximum;
    return value_of(std::move(node));
  }
  if (verb == "order") return value_of({.kind = Kind::order, .along = {line.axis()}}, {x});
  if (verb != "where" && verb != "dot" && verb != "matmul" && verb != "scatter-add" &&
      verb != "added-in" && verb != "stored-sum" && verb != "weighted-sum" && verb != "sloped" &&
      verb != "or-under")
    refuse("{} is not a step", in_quotes(verb));
  const Value y = line.value();
  if (verb == "where") return where(x, y, line.value());
  if (verb == "sloped") return x.with_slope(y, line.value());
  if (verb == "or-under") return x.or_under(line.word(), y);
  if (verb == "added-in") {
    const Value count = line.value();
    return added_in(x, y, count, line.type());
  }
  const Axis axis = line.axis();
  if (verb == "matmul") return engine::dot_in_parts(x, y, axis);
  if (verb == "weighted-sum") return weighted_sum(x, y, axis);
  if (verb == "scatter-add") return scatter_add(x, y, axis, line.axis());
  return verb == "dot" ? dot(x, y, axis)
                       : added_in(sum(x, axis), sum(abs(x), axis), y, line.type());
}

}  // namespace

Value step_of(Line& line, const Problem& problem) {
  const std::string verb = line.word();
  if (verb == "in") return step_in_type(line, problem);
  if (verb == "plain") return plain_step(line, problem);
  if (verb == "pi") return pi();
  if (verb == "read") return read(line, problem);
  if (verb == "view") return viewed(line);
  if (verb == "position") return position(line.axis());
  if (verb == "gather") return gathered(line);
  if (verb == "call") return call_of(line);
  if (verb == "activation" || verb == "slope") return activated(line, verb == "slope");
  if (verb != "number") return step_from(verb, line.value(), line);
  const double number = line.number();
  return line.is_done() ? number : number_in(line.type(), number);
}

}  // namespace ulpwise::stored
