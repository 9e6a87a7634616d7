// In a site, the row counts the sets that are normalised, and the column runs along one of them.
#include "cases/rows.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

// Neighbours share two even parts, so that a row adds to 1. Every other row is mostly in one entry.
double probability(const InputSite& site) {
  InputSite pair = site;
  pair.column /= 2;
  const bool alone = site.column + 1 == site.columns && site.column % 2 == 0;
  const double tilt = alone ? 0 : uniform(pair) * (site.column % 2 == 0 ? 0.99 : -0.99);
  const double flat = (1 + tilt) / static_cast<double>(site.columns);
  if (site.row % 2 == 0) return flat;
  return flat / 64 + (site.column == site.row * 7 % site.columns ? 63.0 / 64 : 0);
}

double log_probability(const InputSite& site) { return logarithm(probability(site)); }

std::vector<TensorPlan> plan_softmax(const Case& test_case) {
  const bool backward = is_backward(test_case);
  const Shape shape = shape_of(test_case);
  const auto tensor = [&](const char* name, Type type) {
    return TensorPlan{.name = name, .type = type, .shape = shape, .follows_layout = true};
  };
  const Type type = type_named(test_case.text("dtype"));
  std::vector<TensorPlan> plans{tensor(backward ? "y" : "x", type)};
  if (backward) plans.push_back(tensor("dy", type));

  const Problem keys = resolved_keys(test_case, plans);
  const std::int64_t rank = std::ssize(shape), axis = keys.integer("axis");
  if (axis < -rank || axis >= rank) refuse("axis {} is outside shape {}", axis, sizes_text(shape));
  const std::int64_t first = (axis + rank) % rank;
  for (TensorPlan& input : plans)
    input.locate = along_axes(shape, first, keys.flag("flatten") ? rank - 1 : first);
  plans.back().adjust = adding_offset(test_case);
  if (backward) {
    plans.front().values = keys.flag("log") ? log_probability : probability;
    plans.front().keeps_values = true;
  }

  plans.push_back(tensor(backward ? "dx" : "y", result_type(test_case)));
  const bool blended = keys.number("beta") != 0;
  if (!blended && !test_case.includes("prior")) return plans;
  plans.push_back(tensor("prior", result_type(test_case)));
  if (!blended) plans.back().locate = never_read;
  return plans;
}

}  // namespace

std::vector<Recipe> softmax_recipes() {
  std::vector<Recipe> both = with_backward({.name = "softmax",
                                            .keys = row_keys({offset_key}),
                                            .complete = complete_rows,
                                            .plan = plan_softmax},
                                           "softmax-backward");
  both.front().families = logit_families();
  return both;
}

}  // namespace ulpwise
