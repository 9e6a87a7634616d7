#include "oracle/formula/clauses.hpp"

#include <algorithm>

#include "oracle/formula/convolutions.hpp"

namespace ulpwise::engine {
namespace {

// A chunked kernel folds a decay into either factor of an outer product, and so rounds that factor
// even if it came in 16 bits.
NodePtr with_held_operands(const NodePtr& product, Type type, bool are_decayed = false) {
  Node held = *product;
  for (NodePtr& operand : held.operands) {
    const std::optional<Type> own = storage_type(*operand);
    if (operand->whole || (own && format_of(*own).bits() <= 16 && !are_decayed)) continue;
    const Value factor = Access::value(operand);
    operand = Access::node(value_of({.kind = Kind::elementwise,
                                     .function = Function::hold,
                                     .type = type,
                                     .is_catalogued = held.is_catalogued},
                                    {are_decayed ? factor.off_by_rounding(factor) : factor}));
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
    const auto is_long = [](const Axis& axis) { return axis.extent() > 1; };
    return std::ranges::count_if(factor->axes, is_long) <
           std::ranges::count_if(terms->axes, is_long);
  };
  // Autograd writes an outer product as a matrix product of one term. That has held its factors.
  if (only_outer && terms->kind == Kind::dot && terms->along[0].extent() == 1 &&
      std::ranges::all_of(terms->operands, is_narrower)) {
    Node outer = *terms;
    for (NodePtr& factor : outer.operands) {
      if (factor->is(Function::hold) && factor->type == type) factor = NodePtr(factor->operands[0]);
    }
    return with_held_operands(finished(std::move(outer)), type, true);
  }
  const bool matches = terms->is(Function::multiply) &&
                       (!only_outer || std::ranges::all_of(terms->operands, is_narrower));
  return matches ? with_held_operands(terms, type, only_outer) : terms;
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
    // A tie between exact values has one right rounding. One that is in doubt has two.
    if (quantises(*node) && contract.has("ties-away")) {
      const Value x = Access::value(node->operands[0]);
      Node either = *node;
      either.operands[0] = Access::node(x.off_by_rounding(x));
      return finished(std::move(either));
    }
    NodePtr narrowed = narrows_operands ? with_sixteen_bit_operands(node, sixteen_bit) : node;
    if (narrowed->operands != node->operands) matched.insert("16-bit-operands");
    return by_winograd(narrowed, contract, arithmetic.u(), sixteen_bit, matched);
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
