#include <cmath>

#include "cases/rows.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

// For a site of x. The first two rows have the last class and the first.
std::int64_t label_at(InputSite site) {
  if (site.row < 2) return site.row == 0 ? site.columns - 1 : 0;
  site.column = -1;
  return random_below(site, site.columns);
}

// The label's logit is 3 to 7 above the log of the number of classes.
double confident(const InputSite& site) {
  if (site.column != label_at(site)) return random_normal(site);
  return logarithm(static_cast<double>(site.columns)) + static_cast<double>(3 + site.row % 5);
}

// A vocabulary that is padded with -inf, or restricted by a grammar.
double with_banned_classes(const InputSite& site) {
  const bool banned =
      site.column != label_at(site) && (site.row % 2 == 0 ? 4 * site.column >= 3 * site.columns
                                                          : 4 * site.column < 3 * site.columns);
  return banned ? -HUGE_VAL : random_normal(site);
}

TensorPlan labels_of(const Case& test_case) {
  const std::int64_t classes = shape_of(test_case).back();
  if (classes == 0) refuse("a row needs at least one class");
  TensorPlan labels = row_values(test_case, "labels", Type::int64);
  const std::string ignored = test_case.has("ignored") ? test_case.text("ignored") : "";
  const std::int64_t mark =
      test_case.has("ignore_index") ? test_case.integer("ignore_index") : -100;
  labels.values = [=, stream = stream_of(test_case.integer("seed"), "x")](const InputSite& site) {
    if (ignored == "all" || (ignored == "some" && site.row % 3 == 1)) return mark;
    return label_at({.stream = stream, .columns = classes, .row = site.row});
  };
  return labels;
}

std::vector<TensorPlan> plan_cross_entropy(const Case& test_case) {
  std::vector<TensorPlan> plans{row_tensor(test_case, "x", type_named(test_case.text("dtype"))),
                                labels_of(test_case)};
  plans.front().adjust = adding_offset(test_case);
  const bool by_row =
      test_case.has("loss_reduction") && normalised(test_case.text("loss_reduction")) == "none";
  TensorPlan loss = by_row ? row_values(test_case, "loss", result_type(test_case))
                           : TensorPlan{"loss", result_type(test_case), {}};
  if (is_backward(test_case)) {
    loss.values = [](const InputSite& site) { return 1.25 + random_fraction(site); };
    loss.keeps_values = true;
    return with_gradients(test_case, plans, loss);
  }
  plans.push_back(loss);
  add_included(test_case, plans, {row_values(test_case, "lse", Type::fp32)});
  return plans;
}

}  // namespace

std::vector<Recipe> cross_entropy_recipes() {
  std::vector<Family> families = logit_families();
  for (Family& family : families) {
    if (family.name == "gaps") family.values = {{"x", with_banned_classes}};
  }
  families.push_back(
      {"confident", "The label's logit dominates, so the loss is small", {{"x", confident}}});
  return with_backward({.name = "cross-entropy",
                        .keys = row_keys({offset_key,
                                          {"ignored", spell_choice, "",
                                           "Rows whose label is ignore_index", "some all"}}),
                        .families = families,
                        .complete = complete_rows,
                        .plan = plan_cross_entropy},
                       "cross-entropy-backward");
}

}  // namespace ulpwise
