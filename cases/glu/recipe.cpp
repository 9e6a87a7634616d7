#include "cases/rows.hpp"

namespace ulpwise {
namespace {

// Through the bend of each activation, and far into both tails.
double ramp_along_row(const InputSite& site) {
  const double place = static_cast<double>(site.column) + random_fraction(site);
  return 40 * place / static_cast<double>(site.columns) - 20;
}

std::vector<TensorPlan> plan_glu(const Case& test_case) {
  const Type type = type_named(test_case.text("dtype"));
  const TensorPlan x = row_tensor(test_case, "x", type), up = row_tensor(test_case, "up", type);
  const TensorPlan y = row_tensor(test_case, "y", result_type(test_case));
  return is_backward(test_case) ? with_gradients(test_case, {x, up}, y) : std::vector{x, up, y};
}

}  // namespace

std::vector<Recipe> glu_recipes() {
  return with_backward(
      {.name = "glu",
       .keys = row_keys(),
       .families = {{"ramp", "x climbs from -20 to 20 along the row", {{"x", ramp_along_row}}}},
       .complete = complete_rows,
       .plan = plan_glu},
      "glu-backward");
}

}  // namespace ulpwise
