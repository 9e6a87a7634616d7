#include "oracle/formula/algebra.hpp"

#include <algorithm>

namespace ulpwise::engine {
namespace {

const NodePtr& as_computed(const NodePtr& node) {
  const bool passes_on = (node->is(Function::copy) && node->along.empty()) ||
                         node->is(Function::hold) || node->is(Function::off_by);
  return passes_on ? as_computed(node->operands[0]) : node;
}

bool is_shared_in(const Node& part, const Node& whole) {
  return part.axes.size() < whole.axes.size();
}

// The m of x + m or x - m, where many x share it.
std::optional<Value> shift_in(const NodePtr& value) {
  const Node& sum = *as_computed(value);
  if (sum.whole || (!sum.is(Function::add) && !sum.is(Function::subtract))) return std::nullopt;
  for (std::size_t i = 0; i < 2; ++i) {
    if (is_shared_in(*sum.operands[i], sum) && !is_shared_in(*sum.operands[1 - i], sum))
      return Access::value(sum.operands[i]);
  }
  return std::nullopt;
}

NodePtr with_operand(const Node& node, std::size_t which, const Value& operand) {
  Node changed = node;
  changed.operands[which] = Access::node(operand);
  return finished(std::move(changed));
}

// Against a bound that many values share. A minimum is a negated maximum.
bool is_clamp(const Node& node) {
  const auto is_bound = [&](const NodePtr& operand) { return is_shared_in(*operand, node); };
  return node.is(Function::negate) ||
         (node.is(Function::maximum) && std::ranges::any_of(node.operands, is_bound));
}

// A value that is about to be scaled. (x - m) s may be x s + (b - m s), as a batch norm's is, and
// each of those three may be as large as m s. The scale may first pass through a clamp, as in
// hardsigmoid's x / 6 + 1 / 2, and through a product with one, as in hardswish.
NodePtr with_folded_shift(const NodePtr& node) {
  if (const std::optional<Value> shift = shift_in(node))
    return Access::node(Access::value(node).off_by_rounding(3 * *shift));
  for (std::size_t which = 0; which < node->operands.size(); ++which) {
    const NodePtr& operand = node->operands[which];
    const bool passes = (which == 0 && as_computed(node) != node) || is_clamp(*node) ||
                        (node->is(Function::multiply) && is_clamp(*as_computed(operand)));
    if (!passes || is_shared_in(*operand, *node)) continue;
    if (const NodePtr inner = with_folded_shift(operand); inner != operand)
      return with_operand(*node, which, Access::value(inner));
  }
  return node;
}

NodePtr folded(const NodePtr& node) {
  for (std::size_t which = 0; which < node->operands.size(); ++which) {
    const NodePtr& operand = node->operands[which];
    const std::optional<Value> shift = shift_in(operand);
    if (shift && node->is(Function::exp))
      return with_operand(*node, which, rounded_at_shift(Access::value(operand), *shift));
    if (!may_move_scale(*node, which)) continue;
    if (const NodePtr inner = with_folded_shift(operand); inner != operand)
      return with_operand(*node, which, Access::value(inner));
  }
  return node;
}

// Whether the two are w and 1 - w.
bool are_complementary(const NodePtr& first, const NodePtr& second) {
  const Node &w = *as_computed(first), &rest = *as_computed(second);
  if (w.kind == Kind::constant && rest.kind == Kind::constant)
    return std::abs(w.number + rest.number - 1) < 0x1p-24;
  return rest.is(Function::subtract) && as_computed(rest.operands[1]).get() == &w &&
         as_computed(rest.operands[0])->kind == Kind::constant &&
         as_computed(rest.operands[0])->number == 1;
}

// w a + (1 - w) b may be b + w (a - b). The weight, the difference and their product are then
// rounded. A running mean, whose weights are constants, starts from its first term. A gate starts
// from the heavier of the two, as PyTorch's lerp does.
NodePtr interpolated(const NodePtr& node) {
  for (std::size_t which = 0; which < 2; ++which) {
    const Node &left = *as_computed(node->operands[which]),
               &right = *as_computed(node->operands[1 - which]);
    if (!left.is(Function::multiply) || !right.is(Function::multiply)) break;
    for (const auto& [i, j] : {std::pair{0, 0}, {0, 1}, {1, 0}, {1, 1}}) {
      if (!are_complementary(left.operands[i], right.operands[j])) continue;
      const auto of = [](const Node& product, int k) { return Access::value(product.operands[k]); };
      const Value w = abs(of(left, i)), rest = abs(of(right, j));
      const Value moved = Access::node(w)->constant ? rest : maximum(-w, -rest);
      return Access::node(
          Access::value(node).off_by_rounding(3 * moved * (of(left, 1 - i) - of(right, 1 - j))));
    }
  }
  return node;
}

// a + w (b - a) may be (1 - w) a + w b. Each product has two roundings, and w b is under |a| + |y|.
NodePtr blended(const NodePtr& node) {
  for (std::size_t which = 0; which < 2; ++which) {
    const NodePtr& start = node->operands[which];
    const Node& product = *as_computed(node->operands[1 - which]);
    const auto leaves_start = [&](const NodePtr& factor) {
      const Node& difference = *as_computed(factor);
      return difference.is(Function::subtract) &&
             as_computed(difference.operands[1]) == as_computed(start);
    };
    if (!product.is(Function::multiply) || std::ranges::none_of(product.operands, leaves_start))
      continue;
    const Value y = Access::value(node);
    return Access::node(y.off_by_rounding(4 * Access::value(start)).off_by_rounding(2 * y));
  }
  return interpolated(node);
}

}  // namespace

const Node& unscaled(const Node& value) {
  if (value.is(Function::copy)) return unscaled(*value.operands[0]);
  if (!value.is(Function::multiply)) return value;
  const Node &first = *value.operands[0], &second = *value.operands[1];
  return second.constant ? unscaled(first) : first.constant ? unscaled(second) : value;
}

bool may_move_scale(const Node& product, std::size_t operand) {
  const bool scales =
      product.is(Function::multiply) || (product.is(Function::divide) && operand == 0);
  if (!scales || product.is_catalogued) return false;
  const Node &scale = *as_computed(product.operands[1 - operand]),
             &scaled = unscaled(*product.operands[operand]);
  if (scaled.kind == Kind::sum && (scale.constant || !scale.whole)) {
    // A mean may be a running one, which rounds even where its count is a power of two.
    const auto count = static_cast<double>(scaled.along[0].extent());
    const bool is_mean = scale.number == (product.is(Function::divide) ? count : 1 / count);
    return count > 1 && (is_mean || !is_power_of_two(scale));
  }
  return is_shared_in(scale, product) && !is_power_of_two(scale);
}

Value rounded_at_shift(const Value& difference, const Value& shift) {
  return difference.off_by_rounding(maximum(-abs(shift), -most_rounded_shift));
}

std::vector<NodePtr> with_ordinary_algebra(const std::vector<NodePtr>& roots) {
  return rewritten(roots, [](const NodePtr& node) {
    if (node->kind != Kind::elementwise || node->whole || node->constant || node->is_catalogued)
      return node;
    return node->is(Function::add) ? blended(node) : folded(node);
  });
}

}  // namespace ulpwise::engine
