#include "oracle/gpu/term.hpp"

#include "oracle/numbers/bounded.hpp"

namespace ulpwise::gpu {

using engine::Function;

Term::Term(Node node) : node_(std::make_shared<Node>(std::move(node))) {
  std::vector<Term>& operands = node_->operands;
  for (const Term& operand : operands) {
    node_->axes |= operand->axes;
    node_->depth = std::max(node_->depth, operand->depth + 1);
  }
  // The shallower is computed last, and the first operand is the one that need not be stored.
  const Op op = node_->op;
  const bool commutes = op == Op::influence || op == Op::finite_size ||
                        (op == Op::value && (node_->function == Function::add ||
                                             node_->function == Function::multiply));
  if (commutes && !operands[1]->number &&
      (operands[0]->number || operands[0]->depth > operands[1]->depth))
    std::swap(operands[0], operands[1]);
}

Term applied(Function function, std::vector<Term> operands, Type type) {
  if (function == Function::where && operands[0]->number)
    return operands[operands[0].is(0) ? 2 : 1];
  if (function == Function::multiply && (operands[0].is(1) || operands[1].is(1)))
    return operands[operands[0].is(1) ? 1 : 0];
  if (!std::ranges::all_of(operands,
                           [](const Term& operand) { return operand->number.has_value(); }))
    return Term(
        {.op = Op::value, .function = function, .type = type, .operands = std::move(operands)});
  std::array<double, 3> numbers{};
  std::ranges::transform(operands, numbers.begin(),
                         [](const Term& operand) { return operand->number.value_or(0); });
  double result = 0;
  engine::compute({function, type, 1, {numbers.data(), &numbers[1], &numbers[2]}, &result});
  return result;
}

Term operator+(const Term& x, const Term& y) {
  return x.is(0) ? y : y.is(0) ? x : applied(Function::add, {x, y});
}
Term operator-(const Term& x, const Term& y) {
  return y.is(0) ? x : applied(Function::subtract, {x, y});
}
Term operator*(const Term& x, const Term& y) {
  return x.is(0) || y.is(0) ? 0 : applied(Function::multiply, {x, y});
}
Term operator<(const Term& x, const Term& y) { return applied(Function::less, {x, y}); }
Term sqrt(const Term& x) { return applied(Function::sqrt, {x}); }
Term lesser(const Term& x, const Term& y) {
  if (y.is(infinity)) return x;
  if (x->number && y->number) return std::min(*x->number, *y->number);
  return Term({.op = Op::lesser, .operands = {x, y}});
}

Term select(const Term& condition, const Term& then, const Term& otherwise) {
  return applied(Function::where, {condition, then, otherwise});
}

Term abs(const Term& x) {
  if (const auto number = x->number) return std::abs(*number);
  return Term({.op = Op::magnitude, .operands = {x}});
}

Term finite_size(const Term& x, const Term& factor) {
  return x.is(0) || factor.is(0) ? 0 : Term({.op = Op::finite_size, .operands = {x, factor}});
}

Term plus_square(const Term& sum, const Term& x, double weight) {
  return x.is(0) ? sum : Term({.op = Op::plus_square, .operands = {x, sum, weight}});
}

Term lowest_bit(const Term& x) {
  if (const auto number = x->number) return ulpwise::lowest_bit(*number);
  return Term({.op = Op::lowest_bit, .operands = {x}});
}

Term influence(const Term& x, const Term& y) {
  return x->number || y->number ? x * y : Term({.op = Op::influence, .operands = {x, y}});
}

}  // namespace ulpwise::gpu
