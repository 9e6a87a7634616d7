#include <cmath>

#include "cases/rows.hpp"

namespace ulpwise {
namespace {

// The variances run from 2^-26 to 2^10, and so pass any usual eps.
double graded_rows(const InputSite& site) {
  return std::ldexp(random_normal(site), static_cast<int>(site.row * 3 % 19) - 13);
}

// The residual stream of a trained transformer has a few such channels. Their squares overflow
// fp16.
double with_outliers(const InputSite& site) {
  return random_normal(site) + (site.column % 101 == 7 ? 2000 : 0);
}

void complete_norm(Problem& keys) {
  complete_rows(keys);
  if (keys.op().starts_with("rms")) set_defaults(keys, {{"eps", "1e-6"}});
  if (keys.has("weight_offset") && keys.number("weight_offset") != 0) also_with(keys, "weight");
}

std::vector<TensorPlan> plan_norm(const Case& test_case) {
  const Type type = type_named(test_case.text("dtype")), result = result_type(test_case);
  const Shape columns{shape_of(test_case).back()};
  std::vector<TensorPlan> plans{row_tensor(test_case, "x", type)};
  plans.front().adjust = adding_offset(test_case);
  // It is as large as x, or the one would hide the other.
  TensorPlan residual = row_tensor(test_case, "residual", type);
  residual.values = [size = test_case.number("magnitude")](const InputSite& site) {
    return size * random_normal(site);
  };
  add_included(test_case, plans,
               {{"weight", result, columns}, {"bias", result, columns}, residual});

  const TensorPlan y = row_tensor(test_case, "y", result);
  if (is_backward(test_case)) return with_gradients(test_case, plans, y);
  plans.push_back(y);
  add_included(
      test_case, plans,
      {row_values(test_case, "mean", Type::fp32), row_values(test_case, "rstd", Type::fp32),
       row_tensor(test_case, "residual_out", result)});
  return plans;
}

}  // namespace

std::vector<Recipe> norm_recipes() {
  std::vector<Recipe> all;
  for (const char* name : {"rms-norm", "layer-norm", "rms-norm-backward", "layer-norm-backward"}) {
    all.push_back({
        .name = name,
        .keys = row_keys({offset_key}),
        .families =
            {
                {"graded",
                 "Rows from 2^-13 to 2^5 in size, so that eps matters in some",
                 {{"x", graded_rows}}},
                {"outliers", "One column in a hundred is near 2000", {{"x", with_outliers}}},
            },
        .complete = complete_norm,
        .plan = plan_norm,
    });
  }
  return all;
}

}  // namespace ulpwise
