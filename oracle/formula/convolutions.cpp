#include "oracle/formula/convolutions.hpp"

#include <algorithm>

namespace ulpwise::engine {
namespace {

// It is gathered along the terms, or is a view in which they overlap another axis.
bool slides(const Node& step, const Axis& terms) {
  if (!has_axis(step.axes, terms)) return false;
  if (step.kind == Kind::gather) return !has_axis(step.operands[0]->axes, terms);
  if (!step.tensor && !step.store) return false;
  const Shape strides = step.tensor ? step.tensor->strides() : step.strides;
  const auto own =
      std::ranges::find(step.along, Access::id(terms), Access::id) - step.along.begin();
  for (std::int64_t i = 0; i < std::ssize(step.along); ++i) {
    if (i != own && strides[i] < strides[own] * terms.extent() &&
        strides[own] < strides[i] * step.along[i].extent() && step.along[i].extent() > 1 &&
        terms.extent() > 1)
      return true;
  }
  return false;
}

// docs/how-it-works/budgets.md derives the gains from the transforms' matrices.
struct Algorithm {
  const char* clause;
  double gain;
  double terms_per_product;  // The fewest that one product of transformed values stands for.
};
constexpr Algorithm large_tiles{.clause = "winograd", .gain = 81, .terms_per_product = 9};
constexpr Algorithm small_tiles{.clause = "winograd-2x2", .gain = 3.5, .terms_per_product = 4};
// Two in each of the two passes of the three transforms.
constexpr int transforms_roundings = 12;

}  // namespace

bool is_convolution(const Node& node) {
  if (node.kind != Kind::dot || node.in_parts || node.skips_zero_weights || node.whole)
    return false;
  return std::ranges::any_of(in_order({node.operands[0]}),
                             [&](const NodePtr& step) { return slides(*step, node.along[0]); });
}

NodePtr by_winograd(const NodePtr& node, const Contract& contract, double u, Type sixteen_bit,
                    std::set<std::string>& matched) {
  const Algorithm& algorithm = contract.has(large_tiles.clause) ? large_tiles : small_tiles;
  if (!contract.has(algorithm.clause) || !is_convolution(*node)) return node;
  const Axis& terms = node->along[0];
  // The partial sums of a chain of n products have half of the whole's variance, on average.
  double variance =
      transforms_roundings + static_cast<double>(terms.extent()) / algorithm.terms_per_product / 2;
  // Both transformed operands, and their product, may be stored in a narrower type.
  for (const auto& [clause, type] :
       {std::pair{"tf32", Type::tf32}, std::pair{"16-bit-operands", sixteen_bit}}) {
    if (!contract.has(clause)) continue;
    variance += 3 * std::pow(format_of(type).unit_roundoff / u, 2);
    matched.insert(clause);
  }
  matched.insert(algorithm.clause);

  Value largest = max(abs(Access::value(node->operands[0])), terms);
  for (const Axis& axis : std::vector(Access::node(largest)->axes)) largest = max(largest, axis);
  const Value size = sqrt(sum(square(Access::value(node->operands[1])), terms)) * largest *
                     (algorithm.gain * std::sqrt(variance / transforms_roundings));
  Value y = Access::value(node);
  for (int i = 0; i < transforms_roundings; ++i) y = y.off_by_rounding(size);
  return Access::node(y);
}

bool pads_infinite_filter(const Program& program) {
  const auto is_infinite = [](const NodePtr& step) {
    for (std::int64_t i = 0; step->tensor && i < step->tensor->size(); ++i) {
      if (!std::isfinite(step->tensor->at(i))) return true;
    }
    return false;
  };
  for (int index = 0; index < program.size(); ++index) {
    const Node& step = *program[index].node;
    if (is_convolution(step) && program[program[index].operands[0]].node->is(Function::where) &&
        std::ranges::any_of(in_order({step.operands[1]}), is_infinite))
      return true;
  }
  return false;
}

}  // namespace ulpwise::engine
