#include "oracle/formula/clauses.hpp"

#include <algorithm>

namespace ulpwise::engine {
namespace {

NodePtr held_as_factor(const NodePtr& value, Type type, bool is_catalogued) {
  return finished({.kind = Kind::elementwise,
                   .function = Function::hold,
                   .operands = {value},
                   .type = type,
                   .is_catalogued = is_catalogued});
}

NodePtr with_held_operands(const NodePtr& product, Type type) {
  Node held = *product;
  for (NodePtr& operand : held.operands) {
    const std::optional<Type> own = storage_type(*operand);
    if (!operand->whole && (!own || format_of(*own).bits() > 16))
      operand = held_as_factor(operand, type, held.is_catalogued);
  }
  return finished(std::move(held));
}

// The terms of a sum, with their factors held if they are products. A recurrence adds up outer
// products one at a time, which a chunked kernel gives to a matrix unit together.
NodePtr with_held_factors(const NodePtr& terms, Type type, bool only_outer) {
  if (terms->is(Function::copy) || terms->is(Function::hold)) {
    Node outer = *terms;
    outer.operands[0] = with_held_factors(terms->operands[0], type, only_outer);
    return outer.operands == terms->operands ? terms : finished(std::move(outer));
  }
  const auto is_narrower = [&](const NodePtr& factor) {
    return factor->axes.size() < terms->axes.size();
  };
  const bool matches = terms->is(Function::multiply) &&
                       (!only_outer || std::ranges::all_of(terms->operands, is_narrower));
  if (!matches) return terms;
  const NodePtr held = with_held_operands(terms, type);
  // Such a kernel folds the decay into one factor, and so rounds it even if it came in 16 bits.
  const bool is_rounded_anew = only_outer && !terms->whole && held->operands == terms->operands;
  return is_rounded_anew ? held_as_factor(terms, type, terms->is_catalogued) : held;
}

NodePtr with_sixteen_bit_operands(const NodePtr& node, Type type) {
  if (node->kind == Kind::dot) return with_held_operands(node, type);
  const bool adds = node->is(Function::add) || node->is(Function::subtract);
  if (node->kind != Kind::sum && !adds) return node;
  Node sum = *node;
  for (NodePtr& terms : sum.operands) terms = with_held_factors(terms, type, adds);
  return finished(std::move(sum));
}

}  // namespace

std::vector<NodePtr> under_contract(const std::vector<NodePtr>& roots, const Contract& contract,
                                    const Arithmetic& arithmetic, Type sixteen_bit,
                                    std::set<std::string>& matched) {
  const bool narrows_operands = contract.has("16-bit-operands");
  return rewritten(roots, [&](const NodePtr& node) {
    const bool applies = node->clause.empty() || contract.has(node->clause);
    if (node->is(Function::hold) && format_of(node->type).unit_roundoff <= arithmetic.u())
      return node->operands[0];
    if (applies && !node->clause.empty()) matched.insert(node->clause);
    if (node->kind == Kind::variant) return node->operands[applies ? 1 : 0];
    if (node->kind == Kind::sloped) return node->operands[0];
    if (!applies) {
      Node idle = *node;
      idle.function = Function::copy;
      return finished(std::move(idle));
    }
    NodePtr narrowed = narrows_operands ? with_sixteen_bit_operands(node, sixteen_bit) : node;
    if (narrowed->operands != node->operands) matched.insert("16-bit-operands");
    return narrowed;
  });
}

bool bears_on(std::string_view clause, const Node& step, const Arithmetic& arithmetic) {
  if (clause == "flush-subnormals" || clause == "truncated-output" || clause == "ties-away")
    return true;
  if (step.whole) return false;
  const bool sums = step.kind == Kind::sum || step.kind == Kind::scatter,
             multiplies = step.kind == Kind::dot;
  if (clause == "hardware-tanh") return step.is(Function::tanh) || step.is(Function::sigmoid);
  if (clause == "16-bit-sum" || clause == "sequential-sum") return sums;
  if (clause == "tf32") return arithmetic.tf32;
  if (clause == "inexact-matrix-unit") return arithmetic.inexact_unit;
  if (clause == "interleaved-accumulators") return step.in_parts;
  if (clause.find("fp8-accumulator") != std::string_view::npos) return arithmetic.short_accumulator;
  return (clause.ends_with("-accumulator") || clause.ends_with("-partials")) &&
         (sums || multiplies || step.kind == Kind::scan);
}

}  // namespace ulpwise::engine
