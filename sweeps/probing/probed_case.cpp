#include "sweeps/probing/probed_case.hpp"

#include "cases/example/example.hpp"

namespace ulpwise {
namespace {

// Those that follow from the others are made anew.
void derive(const Case& test_case, Inputs& inputs) {
  if (test_case.recipe().derive != nullptr) test_case.recipe().derive(inputs.problem);
}

Tensors free_inputs(const Case& test_case, const Inputs& inputs) {
  Inputs derived = inputs;
  derive(test_case, derived);
  const std::vector<TensorPlan> plans = test_case.recipe().plan(test_case);
  const std::vector<std::string> outputs = output_names(inputs.problem);
  Tensors free;
  for (const TensorPlan& plan : plans) {
    const Tensor& tensor = inputs.problem.tensor(plan.name);
    const bool is_tied = !plan.part_of.empty() ||
                         std::ranges::count(plans, plan.name, &TensorPlan::part_of) > 0 ||
                         std::ranges::count(inputs.placements.at(plan.name).strides, 0) > 0 ||
                         derived.problem.tensor(plan.name).data() != tensor.data() ||
                         (plan.keeps_values && test_case.recipe().example != nullptr);
    if (is_floating(tensor.type()) && tensor.size() > 0 && !is_tied &&
        std::ranges::count(outputs, plan.name) == 0)
      free.emplace(plan.name, tensor);
  }
  return free;
}

Keys free_scalars(const Case& test_case) {
  Keys free;
  for (const KeyEntry& key : test_case.vocabulary().keys) {
    if (key.kind == KeyKind::number && test_case.has(key.name) && key.name != "dropout")
      free.emplace(key.name, test_case.text(key.name));
  }
  return free;
}

}  // namespace

Probed probed_case(const Case& test_case, const LaunchOn& launch) {
  const Inputs own = generate(test_case);
  const auto with = [=](const Tensors& changed, const Keys& scalars) {
    const Case other = test_case.changed(scalars);
    Inputs inputs = own;
    if (!scalars.empty()) {
      inputs.problem =
          Problem(own.problem.op(), own.problem.tensors(), outline(other).problem.keys());
    }
    for (const auto& [name, tensor] : changed) inputs.problem.set(name, tensor);
    for (auto& [name, placement] : inputs.placements) placement.generator.reset();
    derive(other, inputs);
    return launch(other, inputs);
  };
  return {
      .inputs = free_inputs(test_case, own), .scalars = free_scalars(test_case), .launch = with};
}

}  // namespace ulpwise
