#include "sweeps/probing/work.hpp"

#include <set>

#include "oracle/formula/node.hpp"

namespace ulpwise::probing {
namespace {

constexpr double per_launch = 2e-3, per_element = 60e-9;
constexpr double per_step = 20e-6, per_value = 4e-9, per_term = 0.3e-9, per_traced_step = 150e-6;
constexpr double budgets_per_formula = 6;

}  // namespace

Work work_of(const Formula& formula) {
  using namespace engine;
  double steps = 0, arithmetic = 0, elements = 0;
  for (const auto& [name, tensor] : formula.problem().tensors())
    elements += static_cast<double>(tensor.size());
  std::set<const void*> counted;
  for (std::vector<NodePtr> open = roots_of(formula); !open.empty();) {
    const NodePtr node = open.back();
    open.pop_back();
    if (!counted.insert(node.get()).second) continue;
    ++steps;
    arithmetic +=
        static_cast<double>(elements_of(node->axes)) *
        (per_value +
         (node->kind == Kind::dot ? per_term * static_cast<double>(elements_of(node->along)) : 0));
    open.insert(open.end(), node->operands.begin(), node->operands.end());
    if (!node->store || !counted.insert(node->store.get()).second) continue;
    for (const Store::Write& write : node->store->writes) open.push_back(write.value);
  }
  return {.launch = per_launch + per_element * elements + arithmetic / 2,
          .formula = per_step * steps + arithmetic,
          .budgets = budgets_per_formula * (per_step * steps + arithmetic),
          .trace = per_traced_step * steps};
}

}  // namespace ulpwise::probing
