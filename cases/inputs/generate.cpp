#include "cases/inputs/generate.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "cases/per_tensor.hpp"
#include "cases/recipe.hpp"
#include "oracle/numbers/format.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"
#include "oracle/problem/vocabulary.hpp"

namespace ulpwise {
namespace {

using Values = std::function<double(const Site&)>;

constexpr double most_elements = 0x1p29;
constexpr double finite_poison = 30000;

std::optional<double> constant_in(std::string_view text) {
  try {
    return parse_number(text, "inputs");
  } catch (const BadInput&) {
    return std::nullopt;
  }
}

Values values_named(std::string_view name) {
  if (const auto constant = constant_in(name)) return [=](const Site&) { return *constant; };
  return entry_named(patterns(), name, "pattern in inputs").value;
}

PerTensor choices_in(const Case& test_case, std::string_view key) {
  return test_case.has(key) ? PerTensor::parse(test_case.text(key), key) : PerTensor{};
}

bool is_data(const TensorEntry& entry) { return entry.role == Role::input && entry.holds_values(); }

// Whole numbers stay. Others are stretched so that -4 to 4 spans the type, or 8 bits of it.
double quantised(double value, Type type, double magnitude = 1) {
  const Format& format = format_of(type);
  const double span = std::min(format.max_finite - format.lowest() + 1, 256.0);
  if (value != std::trunc(value)) value = value * span / 8 + (format.has_sign() ? 0 : span / 2);
  return format.round(value * magnitude);
}

bool is_main_input(const Case& test_case, const TensorPlan& plan) {
  return !plan.keeps_values &&
         is_data(entry_named(vocabulary_of(test_case.op()).tensors, plan.name, "tensor"));
}

Values values_for(const Case& test_case, const TensorPlan& plan) {
  const PerTensor inputs = choices_in(test_case, "inputs");
  if (const auto own = inputs.named.find(plan.name); own != inputs.named.end()) {
    return values_named(own->second);
  }
  for (const Family& family : recipe_of(test_case.op()).families) {
    if (family.name != inputs.common) continue;
    for (const auto& [tensor, pattern] : family.values) {
      if (tensor == plan.name) return pattern;
    }
    return plan.values;
  }
  return is_main_input(test_case, plan) ? values_named(inputs.common) : plan.values;
}

void locate_by_axes(const Shape& position, Site& site) {
  auto index = position.rbegin();
  for (std::int64_t* coordinate : {&site.column, &site.row, &site.head, &site.batch}) {
    *coordinate = index == position.rend() ? 0 : *index++;
  }
}

// What each axis adds to an element's rank in memory order.
Shape serial_steps(const Shape& shape, const Shape& strides) {
  Shape steps(shape.size());
  std::int64_t step = 1;
  for (const int axis : axes_by_stride(strides)) {
    steps[axis] = step;
    if (strides[axis] != 0) step *= shape[axis];
  }
  return steps;
}

void advance(Shape& position, const Shape& shape) {
  for (std::size_t axis = shape.size(); axis-- > 0 && ++position[axis] == shape[axis];) {
    position[axis] = 0;
  }
}

// Returns the indices of the slots that must never reach the output.
std::vector<std::int64_t> fill(const Tensor& tensor, const Case& test_case, const TensorPlan& plan,
                               const Shape& strides) {
  const Values values = values_for(test_case, plan);
  const double magnitude = is_main_input(test_case, plan) ? test_case.number("magnitude") : 1;
  const bool is_quantised =
      is_integer(tensor.type()) &&
      entry_named(vocabulary_of(test_case.op()).tensors, plan.name, "tensor").holds_values();
  const Shape& shape = tensor.shape();
  const Shape steps = serial_steps(shape, strides);
  Site site{.stream = stream_of(test_case.integer("seed"), plan.name),
            .type = tensor.type(),
            .rows = shape.size() < 2 ? 1 : shape.end()[-2],
            .columns = shape.empty() ? 1 : shape.back()};

  std::vector<std::int64_t> unused;
  Shape position(shape.size()), stored(shape.size());
  for (std::int64_t index = 0; index < tensor.size(); ++index, advance(position, shape)) {
    site.serial = 0;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      stored[axis] = strides[axis] == 0 ? 0 : position[axis];
      site.serial += stored[axis] * steps[axis];
    }
    if (!plan.locate) {
      locate_by_axes(stored, site);
    } else if (!plan.locate(stored, site)) {
      unused.push_back(index);
      continue;
    }
    double value =
        is_quantised ? quantised(values(site), site.type, magnitude) : values(site) * magnitude;
    if (plan.adjust) value = plan.adjust(value, site);
    tensor.set(index, value, {.saturate = std::isfinite(value)});
  }
  return unused;
}

void require_present(const PerTensor& choices, std::string_view key, const Problem& problem) {
  for (const auto& [tensor, choice] : choices.named) {
    if (problem.tensors().contains(tensor)) continue;
    refuse("{} names tensor '{}', which the case lacks; add it to 'with'", key, tensor);
  }
}

bool shares_addresses(const Shape& shape, const Shape& strides) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && strides[axis] == 0) return true;
  }
  return false;
}

bool is_among(const std::vector<std::string>& names, const std::string& name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

void put_in_place(const std::string& input, const std::vector<std::string>& outputs,
                  Inputs& inputs) {
  const Problem& problem = inputs.problem;
  if (!problem.tensors().contains(input) || is_among(outputs, input))
    refuse("in_place names {}, which is no input of the case", in_quotes(input));
  const Tensor &before = problem.tensor(input), &after = problem.tensor(outputs.front());
  Placement& placement = inputs.placements.at(outputs.front());
  if (before.type() != after.type() || before.shape() != after.shape() ||
      inputs.placements.at(input).strides != placement.strides)
    refuse("in_place needs '{}' and '{}' to have one type, shape and layout", input,
           outputs.front());
  placement.replaces = input;
}

}  // namespace

Inputs outline(const Case& test_case) {
  const std::vector<TensorPlan> plans = recipe_of(test_case.op()).plan(test_case);
  const PerTensor types = choices_in(test_case, "types");
  const PerTensor strides = choices_in(test_case, "strides");
  Problem problem(test_case.op(), {}, test_case.problem_keys());
  double elements = 0;
  for (const TensorPlan& plan : plans) {
    const auto own = types.named.find(plan.name);
    const Type type = own == types.named.end() ? plan.type : type_named(own->second);
    problem.set(plan.name, Tensor::view(type, plan.shape, nullptr));
    elements += static_cast<double>(element_count(plan.shape));
  }
  if (elements > most_elements) refuse("the case has {:.3g} elements; the limit is 2^29", elements);
  for (const char* key : {"types", "strides", "inputs"}) {
    require_present(choices_in(test_case, key), key, problem);
  }

  Inputs inputs{resolve(problem)};
  const std::vector<std::string> outputs = output_names(inputs.problem);
  for (const TensorPlan& plan : plans) {
    const bool written = is_among(outputs, plan.name);
    const bool follows = plan.follows_layout && !(written && strides.common == "broadcast");
    const auto own = strides.named.find(plan.name);
    const std::string common = follows ? strides.common : "packed";
    const Placement placement =
        place(own == strides.named.end() ? common : own->second, plan.shape);
    if (written && shares_addresses(plan.shape, placement.strides)) {
      refuse("strides gives output '{}' a stride of 0", plan.name);
    }
    inputs.placements.emplace(plan.name, placement);
  }
  if (test_case.has("in_place")) put_in_place(test_case.text("in_place"), outputs, inputs);
  return inputs;
}

Inputs generate(const Case& test_case) {
  Inputs inputs = outline(test_case);
  const std::vector<std::string> outputs = output_names(inputs.problem);
  for (const TensorPlan& plan : recipe_of(test_case.op()).plan(test_case)) {
    const Tensor tensor(inputs.problem.tensor(plan.name).type(), plan.shape);
    inputs.problem.set(plan.name, tensor);
    if (is_among(outputs, plan.name)) continue;
    const auto unused = fill(tensor, test_case, plan, inputs.placements.at(plan.name).strides);
    if (!plan.part_of.empty()) {
      const Tensor& whole = inputs.problem.tensor(plan.part_of);
      if (whole.type() != tensor.type())
        refuse("'{}' must have the type of '{}', of which it is part", plan.name, plan.part_of);
      const Tensor part = whole.restrided(plan.shape, whole.strides());
      for (std::int64_t i = 0; i < tensor.size(); ++i) tensor.set_code(i, part.code_at(i));
    }
    if (unused.empty()) continue;
    const Tensor twin = tensor.clone();
    const Format& format = format_of(tensor.type());
    for (const std::int64_t index : unused) {
      tensor.set(index, format.is_integer() ? format.lowest() : not_a_number);
      twin.set(index, format.round(finite_poison, {.saturate = true}));
    }
    inputs.finite_twins.emplace(plan.name, twin);
  }
  if (const auto derive = recipe_of(test_case.op()).derive) derive(inputs.problem);
  return inputs;
}

Problem with_other_data(const Problem& problem) {
  const std::vector<TensorEntry>& entries = vocabulary_of(problem.op()).tensors;
  const std::string name(std::find_if(entries.begin(), entries.end(), is_data)->name);
  const Tensor other(problem.tensor(name).type(), problem.tensor(name).shape());
  Site site{.stream = stream_of(0, "other data")};
  for (; site.column < other.size(); ++site.column) {
    const double value = uniform(site);
    other.set(site.column, is_integer(other.type()) ? quantised(value, other.type()) : value);
  }
  return Problem(problem).set(name, other);
}

std::string spell_values(std::string_view values) {
  const auto constant = constant_in(values);
  if (!constant) return std::string(entry_named(patterns(), values, "pattern in inputs").name);
  std::string text = number_text(*constant);
  std::erase(text, '+');  // It would part the items of a value.
  return text;
}

}  // namespace ulpwise
