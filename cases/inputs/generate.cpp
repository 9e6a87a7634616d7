#include "cases/inputs/generate.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <numeric>
#include <optional>

#include "cases/chunks.hpp"
#include "cases/example/indices.hpp"
#include "cases/inputs/aimed.hpp"
#include "cases/per_tensor.hpp"
#include "cases/recipe.hpp"
#include "oracle/numbers/format.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"
#include "oracle/problem/vocabulary.hpp"

namespace ulpwise {
namespace {

// Below this, a copy to the target costs less than a launch there and its check.
constexpr std::int64_t least_generated_on_target = 1 << 20;
constexpr double finite_poison = 30000;

std::optional<double> constant_in(std::string_view text) {
  try {
    return parse_number(text, "inputs");
  } catch (const BadInput&) {
    return std::nullopt;
  }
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

// An example's plans have the family and the magnitude in their values already.
bool is_main_input(const Case& test_case, const TensorPlan& plan) {
  return !plan.keeps_values && test_case.recipe().example == nullptr &&
         is_data(entry_named(test_case.vocabulary().tensors, plan.name, "tensor"));
}

Values values_for(const Case& test_case, const TensorPlan& plan) {
  const PerTensor inputs = choices_in(test_case, "inputs");
  if (const auto own = inputs.named.find(plan.name); own != inputs.named.end()) {
    return values_named(own->second);
  }
  for (const Family& family : test_case.recipe().families) {
    if (family.name != inputs.common) continue;
    for (const auto& [tensor, pattern] : family.values) {
      if (tensor == plan.name) return pattern;
    }
    return plan.values;
  }
  return is_main_input(test_case, plan) ? values_named(inputs.common) : plan.values;
}

void locate_by_axes(const Shape& position, InputSite& site) {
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

// The values that a case gives one of its inputs.
class Source {
 public:
  Source(const Case& test_case, const TensorPlan& plan, Type type, const Shape& strides)
      : plan_(plan),
        values_(values_for(test_case, plan)),
        magnitude_(is_main_input(test_case, plan) ? test_case.number("magnitude") : 1),
        is_quantised_(
            is_integer(type) &&
            entry_named(test_case.vocabulary().tensors, plan.name, "tensor").holds_values()),
        strides_(strides),
        serial_steps_(serial_steps(plan.shape, strides)),
        blank_{.stream = stream_of(test_case.integer("seed"), plan.name),
               .type = type,
               .rows = plan.shape.size() < 2 ? 1 : plan.shape.end()[-2],
               .columns = plan.shape.empty() ? 1 : plan.shape.back()} {}

  // In row-major order. Empty if only fill() can make these values.
  std::optional<Generator> generator() const {
    const Pattern* pattern = values_.target<Pattern>();
    if (pattern == nullptr || plan_.is_ragged || plan_.adjust || !plan_.part_of.empty()) return {};
    const Shape start(plan_.shape.size());
    if (element_count(plan_.shape) == 0) return {};
    InputSite origin = blank_;
    if (!locate(start, origin)) return {};
    std::vector<Generator::Axis> axes;
    for (std::size_t axis = 0; axis < start.size(); ++axis) {
      Shape position = start;
      position[axis] = plan_.shape[axis] > 1 && strides_[axis] != 0 ? 1 : 0;
      InputSite next = origin;
      locate(position, next);
      axes.push_back({.extent = plan_.shape[axis],
                      .batch = next.batch - origin.batch,
                      .head = next.head - origin.head,
                      .row = next.row - origin.row,
                      .column = next.column - origin.column,
                      .serial = next.serial});
    }
    return Generator::of(*pattern, magnitude_, origin, axes);
  }

  // Returns whether it left out slots that must never reach the output.
  bool fill(const Tensor& tensor) const {
    std::atomic<bool> has_unused = false;
    const auto set = [&](std::int64_t index, const InputSite& site) {
      double value = is_quantised_ ? quantised(values_(site), site.type, magnitude_)
                                   : values_(site) * magnitude_;
      if (plan_.adjust) value = plan_.adjust(value, site);
      tensor.set(index, value, {.saturate = std::isfinite(value)});
    };
    for_each_slot(set, [&](std::int64_t) {
      if (!has_unused) has_unused = true;
    });
    return has_unused;
  }

  template <typename Used, typename Unused>
  void for_each_slot(Used used, Unused unused) const {
    const Shape& shape = plan_.shape;
    in_chunks(element_count(shape), [&](std::int64_t first, std::int64_t end) {
      InputSite site = blank_;
      Shape position = position_of(first, shape), stored = position;
      for (std::int64_t index = first; index < end; ++index, advance(position, shape)) {
        for (std::size_t axis = 0; axis < shape.size(); ++axis)
          stored[axis] = strides_[axis] == 0 ? 0 : position[axis];
        locate(stored, site) ? used(index, site) : unused(index);
      }
    });
  }

 private:
  bool locate(const Shape& position, InputSite& site) const {
    site.serial = std::inner_product(position.begin(), position.end(), serial_steps_.begin(),
                                     std::int64_t{0});
    if (plan_.locate) return plan_.locate(position, site);
    locate_by_axes(position, site);
    return true;
  }

  const TensorPlan& plan_;
  Values values_;
  double magnitude_;
  bool is_quantised_;
  Shape strides_, serial_steps_;
  InputSite blank_;
};

bool is_for_target(const Shape& shape, const Shape& strides) {
  if (element_count(shape) < least_generated_on_target) return false;
  const Shape gapless = serial_steps(shape, strides);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != gapless[axis]) return false;
  }
  return true;
}

void give_generator(const std::optional<Generator>& row_major, Placement& placement) {
  if (row_major) placement.generator = row_major->reordered(axes_by_stride(placement.strides));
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

Problem as_stored_formula(const Problem& problem, const Example& example) {
  Tensors tensors = problem.tensors();
  if (example.constants) tensors.merge(example.constants(problem));
  return Problem("formula", tensors,
                 {{"formula", example.formula ? example.formula(problem) : ""}});
}

Tensor repeated_to(const Shape& shape, const Tensor& given) {
  if (shape == given.shape()) return given.clone();
  Tensor tensor(given.type(), shape);
  in_chunks(tensor.size(), [&](std::int64_t first, std::int64_t end) {
    for (std::int64_t i = first; i < end; ++i)
      tensor.set_code(i, given.code_at(repeated_index(i, shape, given.shape())));
  });
  return tensor;
}

}  // namespace

Values values_named(std::string_view name) {
  if (const auto constant = constant_in(name)) return [=](const InputSite&) { return *constant; };
  return entry_named(patterns(), name, "pattern in inputs").value;
}

std::int64_t repeated_index(std::int64_t index, const Shape& shape, const Shape& given) {
  std::int64_t found = 0, step = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; index /= shape[axis], step *= given[axis])
    found += index % shape[axis] % given[axis] * step;
  return found;
}

Inputs outline(const Case& test_case) {
  const std::vector<TensorPlan> plans = test_case.recipe().plan(test_case);
  const PerTensor types = choices_in(test_case, "types");
  const PerTensor strides = choices_in(test_case, "strides");
  Problem problem(test_case.op(), {}, test_case.problem_keys());
  for (const TensorPlan& plan : plans) {
    const auto own = types.named.find(plan.name);
    const Type type = own == types.named.end() ? plan.type : type_named(own->second);
    problem.set(plan.name, Tensor::view(type, plan.shape, nullptr));
  }
  for (const char* key : {"types", "strides", "inputs"}) {
    require_present(choices_in(test_case, key), key, problem);
  }

  const Example* example = test_case.recipe().example;
  Inputs inputs{example != nullptr ? as_stored_formula(problem, *example) : resolve(problem)};
  const std::vector<std::string> outputs = output_names(inputs.problem);
  for (const TensorPlan& plan : plans) {
    const bool written = is_among(outputs, plan.name);
    // A saved trace holds what it computed from such an input, as constants.
    const bool is_pinned = plan.keeps_values && example != nullptr && example->constants;
    const bool follows =
        plan.follows_layout && !((written || is_pinned) && strides.common == "broadcast");
    const auto own = strides.named.find(plan.name);
    const std::string common = follows ? strides.common : "packed";
    const std::string& layout = own == strides.named.end() ? common : own->second;
    Placement placement = plan.place ? plan.place(layout) : place(layout, plan.shape);
    if (written && shares_addresses(plan.shape, placement.strides)) {
      refuse("strides gives output '{}' a stride of 0", plan.name);
    }
    if (is_pinned && (choices_in(test_case, "inputs").named.contains(plan.name) ||
                      shares_addresses(plan.shape, placement.strides))) {
      refuse("{} was traced for the values that '{}' had; save it again to give it others",
             example->op, plan.name);
    }
    if (!written && is_for_target(plan.shape, placement.strides)) {
      const Type type = inputs.problem.tensor(plan.name).type();
      give_generator(Source(test_case, plan, type, placement.strides).generator(), placement);
    }
    inputs.placements.emplace(plan.name, placement);
  }
  if (test_case.has("in_place")) put_in_place(test_case.text("in_place"), outputs, inputs);
  return inputs;
}

Inputs generate(const Case& test_case) {
  Inputs inputs = outline(test_case);
  const std::vector<std::string> outputs = output_names(inputs.problem);
  for (const TensorPlan& plan : test_case.recipe().plan(test_case)) {
    const Shape& strides = inputs.placements.at(plan.name).strides;
    if (plan.kept && !shares_addresses(plan.shape, strides) &&
        !choices_in(test_case, "inputs").named.contains(plan.name)) {
      inputs.problem.set(plan.name, repeated_to(plan.shape, *plan.kept));
      continue;
    }
    const Tensor tensor(inputs.problem.tensor(plan.name).type(), plan.shape);
    inputs.problem.set(plan.name, tensor);
    if (is_among(outputs, plan.name)) continue;
    const Source source(test_case, plan, tensor.type(), strides);
    if (const auto generator = source.generator()) {
      generator->fill(tensor.data());
      continue;
    }
    const bool has_unused = source.fill(tensor);
    if (!plan.part_of.empty()) {
      const Tensor& whole = inputs.problem.tensor(plan.part_of);
      if (whole.type() != tensor.type())
        refuse("'{}' must have the type of '{}', of which it is part", plan.name, plan.part_of);
      const Tensor part = whole.restrided(plan.shape, whole.strides());
      in_chunks(tensor.size(), [&](std::int64_t first, std::int64_t end) {
        for (std::int64_t i = first; i < end; ++i) tensor.set_code(i, part.code_at(i));
      });
    }
    if (!has_unused) continue;
    const Tensor twin = tensor.clone();
    const Format& format = format_of(tensor.type());
    const auto poison = [&](std::int64_t index) {
      tensor.set(index, format.is_integer() ? format.lowest() : not_a_number);
      twin.set(index, format.round(finite_poison, {.saturate = true}));
    };
    source.for_each_slot([](std::int64_t, const InputSite&) {}, poison);
    inputs.finite_twins.emplace(plan.name, twin);
  }
  if (test_case.recipe().example != nullptr) vary_indices(test_case, inputs.problem);
  aim_inputs(test_case, inputs);
  const Tensors made = inputs.problem.tensors();
  if (const auto derive = test_case.recipe().derive) derive(inputs.problem);
  for (const auto& [name, tensor] : made) {
    if (inputs.problem.tensor(name).data() != tensor.data())
      inputs.placements.at(name).generator.reset();
  }
  return inputs;
}

void give_other_data(const Case& test_case, Problem& problem, Placements& placements) {
  const std::vector<TensorEntry>& entries = test_case.vocabulary().tensors;
  const auto first = std::ranges::find_if(entries, is_data);
  if (first == entries.end()) return;
  const std::string& name = first->name;
  const Type type = problem.tensor(name).type();
  const Shape shape = problem.tensor(name).shape(), steps = row_major_strides(shape);
  const InputSite origin{.stream = stream_of(0, "other data"), .type = type};
  Placement& placement = placements.at(name);
  placement.generator.reset();
  if (is_for_target(shape, placement.strides)) {
    std::vector<Generator::Axis> axes;
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      axes.push_back({.extent = shape[axis], .column = steps[axis]});
    give_generator(Generator::of(uniform, 1, origin, axes), placement);
  }
  const Tensor other =
      placement.generator ? Tensor::view(type, shape, nullptr) : Tensor(type, shape);
  problem.set(name, other);
  if (placement.generator) return;
  in_chunks(other.size(), [&](std::int64_t first, std::int64_t end) {
    InputSite site = origin;
    for (site.column = first; site.column < end; ++site.column) {
      const double value = uniform(site);
      other.set(site.column, is_integer(type) ? quantised(value, type) : value);
    }
  });
}

std::string spell_values(std::string_view values) {
  const auto constant = constant_in(values);
  if (!constant) return std::string(entry_named(patterns(), values, "pattern in inputs").name);
  std::string text = number_text(*constant);
  std::erase(text, '+');  // It would part the items of a value.
  return text;
}

}  // namespace ulpwise
