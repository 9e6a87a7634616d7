#include "oracle/formula/program.hpp"

#include <numeric>
#include <unordered_map>

#include "oracle/formula/algebra.hpp"
#include "oracle/formula/clauses.hpp"
#include "oracle/formula/cutting.hpp"
#include "oracle/formula/lanes.hpp"
#include "oracle/operation.hpp"
#include "oracle/problem/shape.hpp"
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

bool is_alias(const Node& node) { return node.is(Function::copy) && node.along.empty(); }

// Numbers the axes from 0, with the outputs' first and in their order.
void renumber(std::vector<NodePtr>& roots, std::vector<Access::Binding>& outputs) {
  std::map<int, int> ids;
  const auto renumbered = [&](const Axis& axis) {
    const int id = ids.try_emplace(Access::id(axis), std::ssize(ids)).first->second;
    if (id == axis_ids) refuse("one step of the formula needs more than {} axes", axis_ids);
    return Access::with_dims(Access::axis(Access::name(axis), {axis.extent()}, id),
                             Access::dims(axis));
  };
  for (Access::Binding& output : outputs)
    std::ranges::transform(output.axes, output.axes.begin(), renumbered);
  roots = with_axes(roots, renumbered);
}

bool has_high_id(const std::vector<Axis>& axes) {
  return std::ranges::any_of(axes, [](const Axis& axis) { return Access::id(axis) >= axis_ids; });
}

// Whether it is a product with a positive factor that is apt to underflow.
bool underflows_in_product(const Node& node, int depth = 4) {
  if (node.is(Function::exp) || node.is(Function::sigmoid) || node.is(Function::erfc)) return true;
  if (passes_value_on(node)) return underflows_in_product(*node.operands[0], depth);
  const auto underflows = [&](const NodePtr& factor) {
    return underflows_in_product(*factor, depth - 1);
  };
  return depth > 0 &&
         ((node.is(Function::divide) && underflows(node.operands[0])) ||
          (node.is(Function::multiply) && std::ranges::any_of(node.operands, underflows)));
}

PerAxis strides_along(const std::vector<Axis>& axes) {
  PerAxis strides{};
  std::int64_t stride = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend(); stride *= axis++->extent())
    strides[Access::id(*axis)] = stride;
  return strides;
}

}  // namespace

Program::Program(Contract contract, Type leading, Type narrowest_output)
    : contract_(std::move(contract)),
      leading_type_(leading),
      narrowest_output_(narrowest_output),
      arithmetic_(scalar_arithmetic(contract_, leading, narrowest_output)) {
  whole_.count.fill(1);
}

Program::Program(const Formula& formula, const Contract& contract)
    : Program(last_stage(formula, contract)) {
  if (!views_.empty()) refuse("a formula this long is computed in stages, and in fp64 alone");
}

Program Program::last_stage(const Formula& formula, const Contract& contract) {
  Program program(contract, engine::leading_type(formula), narrowest_type(formula));
  for (const auto& [name, tensor] : formula.problem().tensors()) {
    if (tensor.type() == Type::fp16) program.sixteen_bit_ = Type::fp16;
  }
  if (const Packing* packing = Access::packing(formula)) program.packing_ = *packing;
  program.is_catalogued_ = Access::is_catalogued(formula);
  program.add_outputs(formula);
  program.add_labels();
  if (!program.views_.empty() || (!program.is_catalogued_ && is_deep(program)))
    program.sample(0, 0);
  return program;
}

Program Program::stage(const Store::Write& write) const {
  Program program(contract_, leading_type_, narrowest_output_);
  program.sixteen_bit_ = sixteen_bit_;
  std::vector<Access::Binding> outputs{{"", Access::value(write.value), write.window.axes}};
  program.add_steps(outputs, true);
  program.add_labels();
  return program;
}

void Program::add_outputs(const Formula& formula) {
  std::vector<Access::Binding> outputs = held_outputs(formula);
  const Traits traits = Access::traits(formula);
  const std::size_t count = outputs.size();
  for (const std::optional<Value>& remark : {traits.hidden, traits.is_edge}) {
    if (remark) outputs.push_back({"", *remark, {}});
  }
  add_steps(outputs, false);
  if (traits.hidden) hidden_step_ = results_[count].step;
  if (traits.is_edge) edge_step_ = results_.back().step;
  results_.resize(count);
  outputs.erase(outputs.begin() + static_cast<std::ptrdiff_t>(count), outputs.end());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    Result& result = results_[i];
    // The judge allows for the rounding to the output's type, and a second changes nothing.
    while (steps_[result.step].node->is(Function::hold) &&
           steps_[result.step].node->type == formula.problem().tensor(result.name).type()) {
      result.step = steps_[result.step].operands[0];
    }
    result.keeps_sign = underflows_in_product(*steps_[result.step].node);
    result.strides = strides_along(Access::stored_axes(formula, outputs[i]));
    if (steps_[result.step].name.empty()) steps_[result.step].name = result.name;
  }
}

void Program::add_steps(std::vector<Access::Binding>& outputs, bool renumbers) {
  std::vector<NodePtr> roots;
  for (const auto& output : outputs) {
    roots.push_back(Access::node(output.value));
    renumbers = renumbers || has_high_id(output.axes);
  }
  roots = under_contract(in_stages(roots), contract_, arithmetic_, sixteen_bit_, rewritten_by_);
  const bool has_16_bits =
      sixteen_bit_ == Type::fp16 || leading_type_ == Type::bf16 || narrowest_output_ == Type::bf16;
  roots = with_rewrites(roots, outputs, contract_,
                        has_16_bits ? std::optional(sixteen_bit_) : std::nullopt, arithmetic_.u(),
                        rewritten_by_);
  if (!is_catalogued_) roots = with_ordinary_algebra(roots);
  if (renumbers || std::ranges::any_of(in_order(roots), has_high_id, &Node::along))
    renumber(roots, outputs);

  const auto note_extents = [&](const std::vector<Axis>& axes) {
    for (const Axis& axis : axes) whole_.count[Access::id(axis)] = axis.extent();
  };
  std::unordered_map<const Node*, int> step_of;
  std::int64_t elements = 0;
  const std::vector<NodePtr> nodes = in_order(roots);
  steps_.reserve(nodes.size());
  for (const NodePtr& node : nodes) {
    if (is_alias(*node)) {
      const int step = step_of[node.get()] = step_of.at(node->operands[0].get());
      if (steps_[step].name.empty()) steps_[step].name = node->name;
      if (!node->clause.empty()) steps_[step].weaker_holds[node->clause] = node->type;
      continue;
    }
    if (node->store) views_.push_back(size());
    step_of[node.get()] = size();
    Step& step =
        steps_.emplace_back(Step{.node = node, .axes = set_of(node->axes), .name = node->name});
    for (const NodePtr& operand : node->operands)
      step.operands.push_back(step_of.at(operand.get()));
    for (const Axis& axis : node->along) step.along.push_back(Access::id(axis));
    note_extents(node->axes);
    elements += node->tensor ? node->tensor->size() : node->store ? node->store->size : 0;
  }

  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const auto& [name, value, axes, is_logarithm] = outputs[i];
    note_extents(axes);
    results_.push_back({name, step_of.at(roots[i].get()), set_of(axes), {}, is_logarithm});
    elements += elements_of(axes);
  }
  most_kept_ = std::max<std::int64_t>(4 * elements, 1 << 24);
  add_roles();
}

void Program::bind(int view, const Sampled& store) {
  const Node& node = *steps_[view].node;
  const auto part = [&](Array all, std::int64_t width) {
    if (!all) return all;
    Array seen{.axes = steps_[view].axes, .data = all.data + node.offset * width};
    for (std::size_t i = 0; i < node.strides.size(); ++i)
      seen.strides[steps_[view].along[i]] = node.strides[i] * width;
    seen.memory = std::move(all.memory);
    return seen;
  };
  Array lanes = part(store.lanes, whole_.count[lane_axis]);
  lanes.axes |= only(lane_axis);
  lanes.strides[lane_axis] = 1;
  viewed_[view] = {part(store.value, 1), std::move(lanes), part(store.reach, 1)};
}

void Program::sample(std::uint64_t seed, std::int64_t directions) {
  samples_ = true;
  seed_ = seed;
  whole_.count[lane_axis] = drawn_lanes + directions;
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

Arithmetic Program::arithmetic_of(const Step& step) const {
  const std::optional<Type> own = step.node->compute;
  return own ? scalar_arithmetic(contract_, *own, narrowest_output_) : arithmetic_;
}

Arithmetic Program::arithmetic_of_dot(const Step& step) const {
  const bool is_double = step.node->compute.value_or(leading_type_) == Type::fp64;
  const auto type_of = [&](const NodePtr& operand) {
    if (is_double && !is_catalogued_) return Type::fp64;
    return storage_type(*operand).value_or(is_double ? Type::fp64 : Type::fp32);
  };
  const Arithmetic arithmetic =
      matrix_arithmetic(contract_, type_of(step.node->operands[0]), type_of(step.node->operands[1]),
                        narrowest_output_);
  return step.gives_scores ? arithmetic.in_compute_type() : arithmetic;
}

bool Program::matches(const std::string& clause) const {
  return rewritten_by_.contains(clause) || std::ranges::any_of(steps_, [&](const Step& step) {
           return bears_on(clause, *step.node,
                           step.node->kind == Kind::dot ? arithmetic_of_dot(step) : arithmetic_);
         });
}

const SoftmaxMean* Program::softmax_of(int step) const {
  return samples_ || steps_[step].softmax < 0 ? nullptr : &softmaxes_[steps_[step].softmax];
}

bool Program::may_look_closer(const Step& dot) const {
  if (samples_ || dot.node->kind != Kind::dot || dot.node->whole) return false;
  const Arithmetic arithmetic = arithmetic_of_dot(dot);
  const bool are_exact = steps_[dot.operands[0]].is_exact && steps_[dot.operands[1]].is_exact;
  const bool is_matrix_product = dot.node->in_parts && !dot.node->skips_zero_weights;
  return arithmetic.tf32 || (is_matrix_product && (are_exact || arithmetic.short_accumulator));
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
