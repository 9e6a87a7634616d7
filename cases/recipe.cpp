#include "cases/recipe.hpp"

#include <algorithm>

#include "cases/folders.hpp"
#include "cases/per_tensor.hpp"
#include "oracle/problem/text.hpp"
#include "oracle/problem/vocabulary.hpp"

namespace ulpwise {

const std::vector<Recipe>& recipes() {
  static const std::vector<Recipe> all = [] {
    std::vector<Recipe> found;
    for (const auto folder : folder_recipes) {
      for (Recipe& recipe : folder()) found.push_back(std::move(recipe));
    }
    return found;
  }();
  return all;
}

const Recipe& recipe_of(std::string_view op) { return entry_named(recipes(), op, "op"); }

const Vocabulary& vocabulary_of(const Recipe& recipe) {
  return recipe.vocabulary != nullptr ? *recipe.vocabulary : vocabulary_of(recipe.name);
}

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

std::function<double(double, const InputSite&)> adding_offset(const Case& test_case) {
  const double offset = test_case.number("offset");
  if (offset == 0) return {};  // Adding 0 would lose the sign of -0.
  return [offset](double value, const InputSite&) { return value + offset; };
}

Problem resolved_keys(const Case& test_case, const std::vector<TensorPlan>& inputs) {
  Problem problem(test_case.op(), {}, test_case.problem_keys());
  for (const TensorPlan& plan : inputs)
    problem.set(plan.name, Tensor::view(plan.type, plan.shape, nullptr));
  return resolve(problem);
}

std::vector<Recipe> with_backward(const Recipe& forward, std::string_view backward) {
  std::vector<Recipe> both{forward, forward};
  both.back().name = backward;
  return both;
}

bool is_backward(const Case& test_case) { return test_case.op().ends_with("-backward"); }

std::vector<TensorPlan> with_gradients(const Case& test_case, std::vector<TensorPlan> inputs,
                                       TensorPlan result) {
  std::vector<TensorPlan> gradients;
  for (const TensorEntry& entry : vocabulary_of(test_case.op()).tensors) {
    const auto input = std::find_if(inputs.begin(), inputs.end(), [&](const TensorPlan& plan) {
      return "d" + plan.name == entry.name;
    });
    if (input != inputs.end() && entry.role == Role::optional_output) {
      gradients.push_back(*input);
      gradients.back().name = entry.name;
    } else if (entry.role == Role::optional_output && test_case.includes(entry.name)) {
      refuse("with names {}, but not {}", entry.name, entry.name.substr(1));
    }
  }
  const auto is_named = [&](const TensorPlan& plan) { return test_case.includes(plan.name); };
  if (std::any_of(gradients.begin(), gradients.end(), is_named))
    std::erase_if(gradients, std::not_fn(is_named));
  result.name.insert(0, "d");
  inputs.push_back(std::move(result));
  inputs.insert(inputs.end(), gradients.begin(), gradients.end());
  return inputs;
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
