#include "oracle/formula/program.hpp"

#include <numeric>
#include <unordered_map>

#include "oracle/operation.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise::engine {
namespace {

AxisSet set_of(const std::vector<Axis>& axes) {
  AxisSet set = 0;
  for (const Axis& axis : axes) set |= only(Access::id(axis));
  return set;
}

std::vector<Access::Binding> held_outputs(const Formula& formula) {
  const Problem& problem = formula.problem();
  std::vector<Access::Binding> outputs = Access::outputs(formula);
  if (outputs.empty()) refuse("the formula has no output");
  const std::string first = outputs.front().name;
  std::erase_if(outputs, [&](const auto& output) { return !problem.has(output.name); });
  if (outputs.empty()) problem.tensor(first);
  for (const auto& output : outputs) {
    const Tensor& tensor = problem.tensor(output.name);
    require_axes(output.name, tensor.shape(), Access::stored_axes(formula, output));
    require_output_type(output.name, tensor.type());
  }
  return outputs;
}

Type narrowest_type(const Formula& formula) {
  Type narrowest = Type::fp64;
  for (const auto& output : held_outputs(formula)) {
    const Type type = formula.problem().tensor(output.name).type();
    if (format_of(type).bits() < format_of(narrowest).bits()) narrowest = type;
  }
  return narrowest;
}

// Whether the axis runs along the rows of an input that has several.
bool is_last_axis(const Axis& axis, const NodePtr& terms) {
  return std::ranges::any_of(in_order({terms}), [&](const NodePtr& node) {
    if (node->kind != Kind::input || node->along.size() < 2) return false;
    auto last = node->along.rbegin();
    while (last->extent() == 1 && last + 1 != node->along.rend()) ++last;
    return Access::id(*last) == Access::id(axis);
  });
}

bool is_alias(const Node& node) { return node.is(Function::copy) && node.along.empty(); }

}  // namespace

Program::Program(const Formula& formula, const Contract& contract)
    : contract_(contract),
      narrowest_output_(narrowest_type(formula)),
      arithmetic_(scalar_arithmetic(contract, engine::leading_type(formula), narrowest_output_)) {
  const std::vector<Access::Binding> outputs = held_outputs(formula);
  std::vector<NodePtr> roots;
  roots.reserve(outputs.size());
  for (const auto& output : outputs) roots.push_back(Access::node(output.value));
  roots = rewritten(roots, [&](const NodePtr& node) {
    const bool applies = node->clause.empty() || contract.has(node->clause);
    if (node->kind == Kind::variant) return node->operands[applies ? 1 : 0];
    if (node->kind == Kind::sloped) return node->operands[0];
    if (!node->is(Function::hold)) return node;
    if (format_of(node->type).unit_roundoff <= arithmetic_.u()) return node->operands[0];
    Node idle = *node;
    idle.function = Function::copy;
    return applies ? node : finished(std::move(idle));
  });

  if (const Packing* packing = Access::packing(formula)) packing_ = *packing;
  whole_.count.fill(1);
  const auto note_extents = [&](const std::vector<Axis>& axes) {
    for (const Axis& axis : axes) whole_.count[Access::id(axis)] = axis.extent();
  };
  std::unordered_map<const Node*, int> step_of;
  std::int64_t elements = 0;
  for (const NodePtr& node : in_order(roots)) {
    if (is_alias(*node)) {
      const int step = step_of[node.get()] = step_of.at(node->operands[0].get());
      if (steps_[step].name.empty()) steps_[step].name = node->name;
      if (!node->clause.empty()) steps_[step].weaker_holds[node->clause] = node->type;
      continue;
    }
    step_of[node.get()] = size();
    Step& step =
        steps_.emplace_back(Step{.node = node, .axes = set_of(node->axes), .name = node->name});
    for (const NodePtr& operand : node->operands)
      step.operands.push_back(step_of.at(operand.get()));
    for (const Axis& axis : node->along) step.along.push_back(Access::id(axis));
    step.along_last_axis =
        node->kind == Kind::sum && is_last_axis(node->along[0], node->operands[0]);
    note_extents(node->axes);
    if (node->tensor) elements += node->tensor->size();
  }

  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const auto& [name, value, axes, is_logarithm] = outputs[i];
    const Tensor& tensor = formula.problem().tensor(name);
    note_extents(axes);
    Result result{name, step_of.at(roots[i].get()), set_of(axes), {}, is_logarithm};
    // The judge allows for the rounding to the output's type, and a second changes nothing.
    while (steps_[result.step].node->is(Function::hold) &&
           steps_[result.step].node->type == tensor.type()) {
      result.step = steps_[result.step].operands[0];
    }
    std::int64_t stride = 1;
    const std::vector<Axis> stored = Access::stored_axes(formula, outputs[i]);
    for (auto axis = stored.rbegin(); axis != stored.rend(); stride *= axis++->extent())
      result.strides[Access::id(*axis)] = stride;
    if (steps_[result.step].name.empty()) steps_[result.step].name = name;
    results_.push_back(std::move(result));
    elements += tensor.size();
  }
  most_kept_ = std::max<std::int64_t>(4 * elements, 1 << 24);
  add_labels();
}

// A step is known by its primitive and the nearest named value that it leads to.
void Program::add_labels() {
  for (Step& step : steps_) step.is_named = !step.name.empty();
  for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
    for (const int operand : step->operands) {
      if (steps_[operand].name.empty()) steps_[operand].name = step->name;
    }
    step->label = step->node->kind == Kind::input
                      ? step->name
                      : fmt::format("{} in {}", title_of(*step->node), step->name);
  }
}

const Result& Program::result(std::string_view name) const {
  return *std::ranges::find(results_, name, &Result::name);
}

std::int64_t Program::index_of(const Result& result, PerAxis place) const {
  if (packing_)
    place[Access::id(packing_->row)] +=
        packing_->sequences[place[Access::id(packing_->batch)]].first;
  return std::inner_product(place.begin(), place.end(), result.strides.begin(), std::int64_t{0});
}

PerAxis Program::place_of(const Result& result, std::int64_t index) const {
  const int row = packing_ ? Access::id(packing_->row) : -1;
  PerAxis place{};
  for (const int axis : order_of(result.axes)) {
    if (result.strides[axis] == 0) continue;
    place[axis] =
        index / result.strides[axis] % (axis == row ? packing_->tokens : whole_.count[axis]);
  }
  if (!packing_) return place;
  const auto holder = std::ranges::partition_point(
      packing_->sequences, [&](const Range& sequence) { return sequence.end() <= place[row]; });
  place[Access::id(packing_->batch)] = holder - packing_->sequences.begin();
  place[row] -= holder->first;
  return place;
}

Arithmetic Program::arithmetic_of_dot(const Step& step) const {
  const auto unmoved = [](const Node* node) {
    while (node->kind == Kind::gather || node->is(Function::copy) || node->is(Function::where) ||
           node->is(Function::erring_as))
      node = node->operands[node->is(Function::where) ? 1 : 0].get();
    return node;
  };
  const auto type_of = [&](const Node* node) {
    node = unmoved(node);
    // A quantised input reaches the matrix unit in its own type, whatever its zero point and scale.
    const Node* codes = node;
    while (codes->is(Function::multiply) || codes->is(Function::subtract))
      codes = unmoved(codes->operands[0].get());
    if (codes->kind == Kind::input && bytes_per_element(codes->type) == 1 &&
        codes->type != Type::boolean)
      return codes->type;
    const bool is_stored = (node->kind == Kind::input && !node->whole) ||
                           node->is(Function::hold) || node->is(Function::round);
    return is_stored ? node->type : arithmetic_.compute.bits() == 64 ? Type::fp64 : Type::fp32;
  };
  return matrix_arithmetic(contract_, type_of(step.node->operands[0].get()),
                           type_of(step.node->operands[1].get()), narrowest_output_);
}

std::int64_t Program::checked_index(const Step& gather, std::size_t which, double index) const {
  const Axis& axis = gather.node->along[which];
  if (index >= 0 && index < static_cast<double>(axis.extent()))
    return static_cast<std::int64_t>(index);
  std::string source = "an index";
  for (const NodePtr& node : in_order({gather.node->operands[which + 1]})) {
    if (node->kind == Kind::input) source = fmt::format("an index from '{}'", node->name);
  }
  refuse("{} is {}, outside the {} {} of '{}'", source, index, axis.extent(), Access::name(axis),
         title_of(*gather.node->operands[0]));
}

}  // namespace ulpwise::engine
