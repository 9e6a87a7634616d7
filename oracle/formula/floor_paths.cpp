#include "oracle/formula/floor_paths.hpp"

#include "oracle/budget/sum.hpp"

namespace ulpwise::engine {
namespace {

// Past so many, the compute type's roundings of the terms are small beside those of a dot, or a
// sum.
constexpr std::int64_t most_fine_terms = 1024, most_fine_terms_of_sum = 128;

}  // namespace

std::vector<int> floored_operands(const Program& program, int index) {
  const Step& step = program[index];
  const Node& node = *step.node;
  const SoftmaxMean* softmax = program.softmax_of(index);
  if (softmax != nullptr && index == softmax->mean) return {softmax->dot};
  if (softmax != nullptr && index == softmax->logarithm) return {softmax->total};
  if (node.is(Function::where)) return {step.operands[1], step.operands[2]};
  const bool is_flat =
      quantises(node) || (node.kind == Kind::elementwise && node.function > Function::maximum);
  return is_flat ? std::vector<int>() : program.erring_into(index);
}

FloorPaths::FloorPaths(const Program& program, int root, AxisSet varying, bool only_coarse)
    : program_(program),
      varying_(varying),
      only_coarse_(only_coarse),
      counts_constants_(program.samples() ||
                        std::ranges::count(program.results(), root, &Result::step) > 0),
      summed_later_(root + 1) {
  std::vector<bool> is_reached(root + 1);
  is_reached[root] = true;
  for (int step = root; step >= 0 && !program.samples(); --step) {
    if (!is_reached[step]) continue;
    for (const int operand : program[step].operands) {
      is_reached[operand] = true;
      // What varies along the first axes to be used up passes there in size, and loses its sign.
      const AxisSet used_up = program.used_up(step);
      if (program[step].node->kind != Kind::max)
        summed_later_[operand] |= used_up != 0 ? used_up : summed_later_[step];
    }
  }
}

// An error that the terms of a sum share passes through it with its sign, and may cancel the
// rest. So may a constant's, between two elements that a gather picks. Lanes follow all of that.
bool FloorPaths::counts(int index) const {
  const Step& step = program_[index];
  return !step.is_exact && !step.is_shift && !step.node->whole &&
         (counts_constants_ || !step.node->constant) && !program_.reads(index) &&
         ((varying_ | summed_later_[index]) & ~step.axes) == 0 &&
         (!only_coarse_ || step.follows_coarse);
}

FloorPaths::Role FloorPaths::role_of(int index) const {
  const Step& step = program_[index];
  const Function function = step.node->function;
  const std::vector<int> erring = floored_operands(program_, index);
  Role role;
  for (int which = 0; which < std::ssize(step.operands); ++which) {
    const int operand = step.operands[which];
    if (!counts(operand) || std::ranges::count(erring, operand) == 0) continue;
    if (passes_value_on(*step.node) && which != (function == Function::erring_as ? 1 : 0)) continue;
    role.into.push_back(which);
  }
  role.errs = (step.is_coarse || !only_coarse_) && function < Function::loose &&
              function != Function::copy && function != Function::erring_as &&
              function != Function::round;
  role.is_inexact = function == Function::hold && program_.softmax_of(step.operands[0]) != nullptr;
  return role;
}

bool counts_only_coarse(const Program& program, int index, std::int64_t terms) {
  const Step& step = program[index];
  if (step.node->kind == Kind::sum) return terms > most_fine_terms_of_sum;
  const auto is_coarse = [&](int operand) { return program[operand].follows_coarse; };
  // Beside a kernel in fp64, the reference's radius uses up a floor that leaves much out.
  return (terms > most_fine_terms && program.arithmetic().compute.bits() < 64) ||
         std::ranges::any_of(step.operands, is_coarse);
}

Budget own_budget_of_sum(const Program& program, int step, double terms, double total,
                         double magnitude, double quantum) {
  const Arithmetic arithmetic = program.softmax_of(step) != nullptr
                                    ? program.arithmetic().in_compute_type()
                                    : program.arithmetic_of(program[step]);
  Sum sum = Sum::unordered(std::min(terms, short_row), total, magnitude, infinity);
  Budget budget;
  if (!arithmetic.sums_exactly(magnitude, quantum)) add_accumulation(budget, sum, arithmetic);
  sum.steps = std::min(sum.steps, most_narrow_steps);
  if (arithmetic.sum_roundoff > arithmetic.u())
    add_accumulation(budget, sum, arithmetic.in_sum_type());
  return budget;
}

Budget own_budget_of_scan(const Program& program, int step, double terms) {
  const Arithmetic arithmetic = program.arithmetic_of(program[step]);
  Budget budget;
  if (program[step].node->function == Function::add) {
    add_accumulation(budget, Sum::unordered(terms, 0, 2), arithmetic);
  } else {
    budget.add(product_term(1, terms - 1, 0, arithmetic));
  }
  return budget;
}

double error_of_constant(const Program& program, int step, double value) {
  const Format& format = program.arithmetic_of(program[step]).compute;
  return std::isfinite(value) && format.round(value) != value ? format.ulp(value) / 2 : 0;
}

// The accumulation terms grow at least in proportion to the swing. A weighted sum's is sampled at
// other places for a budget, where it may come out a quarter less.
Budget budget_per_swing(const Program& program, int step, double terms) {
  const Arithmetic arithmetic = program.arithmetic_of_dot(program[step]);
  const bool weighs = program[step].node->skips_zero_weights;
  const Sum sum{
      .steps = terms,
      .magnitude = 1,
      .bound = 1,
      .quantum = 1,
      .usual_share = weighs ? least_usual_share(arithmetic) : 1,
      .promoted_size = arithmetic.promoted_every < terms ? arithmetic.promoted_every / terms : 0};
  Budget budget;
  if (terms > 0) add_accumulation(budget, sum, arithmetic);
  return budget.scaled(weighs ? 0.75 : 1);
}

}  // namespace ulpwise::engine
