#include "cases/inputs/aimed.hpp"

#include <fmt/ranges.h>

#include "cases/example/example.hpp"
#include "oracle/catalogue.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

using Items = std::vector<std::vector<std::string>>;

Items items_in(std::string_view text) {
  Items items;
  for (const std::string& item : split(text, "+ ")) items.push_back(split(item, ":"));
  return items;
}

Items items_in(const Case& test_case, std::string_view key) {
  return test_case.has(key) ? items_in(test_case.text(key)) : Items{};
}

std::string text_of(const Items& items) {
  std::vector<std::string> texts;
  for (const auto& item : items) texts.push_back(fmt::format("{}", fmt::join(item, ":")));
  return fmt::format("{}", fmt::join(texts, "+"));
}

// An example's tensor of one sign keeps it, as the families do.
Bounds bounds_of_tensor(const Case& test_case, const std::string& name) {
  Bounds bounds = bounds_of(test_case, name);
  const Example* example = test_case.recipe().example;
  if (example == nullptr || std::isfinite(bounds.low) || std::isfinite(bounds.high)) return bounds;
  const ExampleTensor& tensor = *std::ranges::find(example->tensors, name, &ExampleTensor::name);
  if (test_case.text("inputs") == "signed" && &tensor == first_varied(*example)) return bounds;
  if (sign_of(tensor) > 0) bounds.low = 0;
  if (sign_of(tensor) < 0) bounds.high = 0;
  return bounds;
}

// Not those whose elements must agree with others.
Freedom freedom_in(const Case& test_case, const Inputs& inputs) {
  const std::vector<TensorPlan> plans = test_case.recipe().plan(test_case);
  Freedom freedom;
  for (const TensorPlan& plan : plans) {
    const Role role = entry_named(test_case.vocabulary().tensors, plan.name, "tensor").role;
    const bool is_tied = !plan.part_of.empty() ||
                         std::ranges::count(plans, plan.name, &TensorPlan::part_of) > 0 ||
                         std::ranges::count(inputs.placements.at(plan.name).strides, 0) > 0;
    if (!plan.keeps_values && !is_tied && role == Role::input)
      freedom.emplace_back(inputs.problem.tensor(plan.name),
                           bounds_of_tensor(test_case, plan.name));
  }
  return freedom;
}

void bring_within(const Tensor& tensor, Bounds bounds) {
  const Format& format = format_of(tensor.type());
  const auto inside = [&](double bound, double inward) {
    const double rounded = format.round(bound, {.saturate = true});
    return (rounded - bound) * inward >= 0 ? rounded : rounded + inward * format.ulp(rounded);
  };
  const double low = inside(bounds.low, 1), high = inside(bounds.high, -1);
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    const double value = tensor.at(i);
    if (std::isfinite(value) && (value < low || value > high))
      tensor.set(i, value < low ? low : high);
  }
}

}  // namespace

std::string spell_aim(std::string_view value, const CaseKey& /*key*/) {
  Items items = items_in(value);
  const std::vector<std::string_view> known = aim_names();
  for (std::vector<std::string>& item : items) {
    if (item.size() != 2) refuse("aim takes NAME:SEED, as in tie:3, not {}", in_quotes(value));
    item = {normalised(item[0], '-'), std::to_string(parse_integer(item[1], "an aim's seed"))};
    if (std::ranges::count(known, item[0]) == 0) refuse_unknown("aim", item[0], known);
  }
  return text_of(items);
}

std::string spell_within(std::string_view value, const CaseKey& /*key*/) {
  std::string text(value);
  for (std::size_t sign = 0; (sign = text.find("e+", sign)) != text.npos;) text.erase(++sign, 1);
  Items items = items_in(text);
  for (std::vector<std::string>& item : items) {
    if (item.size() != 3 || !(parse_number(item[1], "within") <= parse_number(item[2], "within")))
      refuse("within takes NAME:LOW:HIGH, as in x:-10:10, not {}", in_quotes(value));
    for (std::string& bound : std::span(item).subspan(1))
      std::erase(bound = number_text(parse_number(bound, "within")), '+');
  }
  return text_of(items);
}

std::vector<std::string> aims_of(const Case& test_case) {
  std::vector<std::string> names;
  for (const auto& item : items_in(test_case, "aim")) names.push_back(item[0]);
  return names;
}

Bounds bounds_of(const Case& test_case, std::string_view name) {
  for (const auto& item : items_in(test_case, "within")) {
    if (normalised(item[0]) == normalised(name))
      return {parse_number(item[1], "within"), parse_number(item[2], "within")};
  }
  return {};
}

bool is_within_bounds(const Case& test_case) {
  bool is_within = true;
  for (const auto& item : items_in(test_case, "within")) {
    const std::string key = normalised(item[0]);
    if (!is_case_key(test_case.recipe(), key))
      entry_named(test_case.vocabulary().tensors, key, "tensor or key in within");
    if (!test_case.keys().contains(key)) continue;
    const auto [low, high] = bounds_of(test_case, key);
    is_within = is_within && test_case.number(key) >= low && test_case.number(key) <= high;
  }
  return is_within;
}

std::optional<Formula> formula_for(const Case& test_case, const Inputs& inputs) {
  const Example* example = test_case.recipe().example;
  const std::optional<Problem> problem =
      example != nullptr && example->trace ? example->trace(test_case, inputs) : inputs.problem;
  return problem ? std::optional(Question(*problem).formula()) : std::nullopt;
}

void aim_inputs(const Case& test_case, Inputs& inputs) {
  if (!test_case.has("within") && !test_case.has("aim")) return;
  for (auto& [name, placement] : inputs.placements) {
    placement.generator.reset();
    const Tensor& tensor = inputs.problem.tensor(name);
    const Bounds bounds = bounds_of(test_case, name);
    if (std::isfinite(bounds.low) || std::isfinite(bounds.high)) bring_within(tensor, bounds);
  }
  const Items aims = items_in(test_case, "aim");
  if (const auto formula = aims.empty() ? std::nullopt : formula_for(test_case, inputs)) {
    const Freedom freedom = freedom_in(test_case, inputs);
    for (const auto& item : aims) {
      if (!aim(*formula, item[0], parse_integer(item[1], "aim"), freedom))
        refuse("{} '{}', or is too large to be held whole", nothing_to_aim_at, item[0]);
    }
  }
  for (const auto& [name, twin] : inputs.finite_twins) {
    const Tensor& tensor = inputs.problem.tensor(name);
    for (std::int64_t i = 0; i < tensor.size(); ++i) {
      if (!std::isnan(tensor.at(i))) twin.set_code(i, tensor.code_at(i));
    }
  }
}

}  // namespace ulpwise
