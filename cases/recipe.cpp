#include "cases/recipe.hpp"

#include "cases/per_tensor.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {

const std::vector<Recipe>& recipes() {
  static const std::vector<Recipe> all{sdpa_recipe(), softmax_recipe(), gemm_recipe()};
  return all;
}

const Recipe& recipe_of(std::string_view op) { return entry_named(recipes(), op, "op"); }

void set_defaults(Problem& keys, const Keys& defaults) {
  for (const auto& [key, value] : defaults) {
    if (!keys.has(key)) keys.set(key, value);
  }
}

bool asks_for(const Problem& keys, std::string_view tensor) {
  if (!keys.has("with")) return false;
  for (const std::string& name : split(keys.text("with"), item_separators)) {
    if (normalised(name) == tensor) return true;
  }
  return false;
}

void also_with(Problem& keys, std::string_view tensors) {
  keys.set("with", fmt::format("{}+{}", keys.has("with") ? keys.text("with") : "", tensors));
}

void add_included(const Case& test_case, std::vector<TensorPlan>& plans,
                  const std::vector<TensorPlan>& optional) {
  for (const TensorPlan& plan : optional) {
    if (test_case.includes(plan.name)) plans.push_back(plan);
  }
}

Type result_type(const Case& test_case) {
  const Type type = type_named(test_case.text("dtype"));
  return bytes_per_element(type) == 1 ? Type::bf16 : type;
}

double product_of(const Case& test_case, std::initializer_list<std::string_view> keys) {
  double product = 1;
  for (const std::string_view key : keys) product *= test_case.has(key) ? test_case.number(key) : 1;
  return product;
}

}  // namespace ulpwise
