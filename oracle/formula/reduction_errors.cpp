// The errors of sums, dot products and gathers: their own, and what they pass on.
#include "oracle/budget/sum.hpp"
#include "oracle/formula/errors.hpp"
#include "oracle/numbers/row_math.hpp"

namespace ulpwise::engine {
namespace {

bool sums_exponentials(const Step& sum, const Program& program) {
  const Step* term = &program[sum.operands[0]];
  while (term->node->is(Function::hold)) term = &program[term->operands[0]];
  return term->node->is(Function::exp);
}

// An online kernel multiplies its sum by an exponential at each new maximum, and may err alike each
// time: by 3 u of what it has summed so far.
double rescaling_error(std::span<const double> terms, double u) {
  double sum = 0, most = 0, rescaled = 0;
  for (const double term : terms) {
    if (term > most) rescaled += sum;
    most = std::max(most, term);
    sum += term;
  }
  return std::isfinite(rescaled) ? 3 * u * rescaled : 0;
}

// In any order, in chains of at most that many terms.
Budget summation_error(std::span<const double> terms, double total, double magnitude, double chain,
                       const Arithmetic& arithmetic) {
  const auto count = static_cast<double>(terms.size());
  Sum sum = Sum::unordered(std::min(count, chain), total, magnitude);
  sum.effective_steps =
      effective_steps(terms, arithmetic.accumulator.unit_roundoff * sum.bound, count / chain);
  Budget budget;
  add_accumulation(budget, sum, arithmetic);
  if (arithmetic.sum_roundoff <= arithmetic.u()) return budget;
  Arithmetic narrow = arithmetic.in_compute_type();
  narrow.accumulator.unit_roundoff = arithmetic.sum_roundoff;
  sum.steps = std::min(count, most_narrow_steps);
  sum.effective_steps =
      std::min(effective_steps(terms, arithmetic.sum_roundoff * sum.bound), most_narrow_steps);
  add_accumulation(budget, sum, narrow);
  return budget;
}

}  // namespace

Share TileErrors::accumulation(int step, const std::vector<Budget>& budgets) const {
  Source source = source_at(step, Cause::own, program_[step].label.c_str());
  source.independent = source.varies;
  for (const auto part : source_parts) source.*part = box_.make(source.varies);
  for (std::size_t i = 0; i < budgets.size(); ++i) {
    source.sigma.data[i] = budgets[i].sigma();
    source.drift.data[i] = budgets[i].drift();
    source.worst.data[i] = budgets[i].limit(most_sigmas);
    // Its sigma allows for the terms that round alike, which is what can lean.
    source.lean.data[i] = std::min(budgets[i].sigma(), budgets[i].bias());
  }
  return {std::make_shared<const Source>(std::move(source)), scalar(1)};
}

Errors TileErrors::of_sum(int index) {
  const Step& step = program_[index];
  const int axis = step.along[0], operand = step.operands[0];
  const auto total = [&](const Array& x) { return box_.total(x, axis); };
  const Array& sums = values_.value[index];
  Errors errors = contracted(box_, of(operand), {only(axis), total, total, total, 0, sums});

  const Array terms = box_.with_innermost(values_.value[operand], axis);
  const Array magnitudes =
      box_.dense(total(box_.plus(box_.magnitude(terms), reach_[operand])), step.axes);
  const Arithmetic& arithmetic = program_.arithmetic();
  const std::int64_t length = box_.count[axis];
  const double chain = longest_chain(length, step.along_last_axis, arithmetic);
  std::vector<Budget> budgets;
  const Array in_order = box_.make(step.axes);
  for (std::int64_t i = 0; i < box_.size(step.axes); ++i) {
    const std::span<const double> run(terms.data + i * length, length);
    budgets.push_back(summation_error(run, sums.data[i], magnitudes.data[i], chain, arithmetic));
    in_order.data[i] = error_in_order(run, sums.data[i], budgets[i].sigma(), chain, arithmetic);
  }
  errors.push_back(accumulation(index, budgets));
  if (largest_magnitude(std::span(in_order.data, budgets.size())) > 0)
    add_errors(box_, errors, {{known_source(), scalar(1)}}, in_order);
  if (sums_exponentials(step, program_)) {
    const Array bound = box_.along(terms, axis, [&](std::span<const double> run) {
      return rescaling_error(run, program_.arithmetic().u());
    });
    errors.push_back(bounded(index, Cause::rescaling, "rescaling", bound));
  }
  return errors;
}

Errors TileErrors::of_dot(int index) {
  const Step& step = program_[index];
  const int axis = step.along[0];
  const Arithmetic arithmetic = program_.arithmetic_of_dot(step);
  const std::array<Array, 2> operands{finite_part(box_, values_.value[step.operands[0]]),
                                      finite_part(box_, values_.value[step.operands[1]])};
  const std::array<Array, 2> sizes{box_.magnitude(operands[0]), box_.magnitude(operands[1])};
  const Array& sums = values_.value[index];
  Errors errors;
  Array most_steps;
  for (int side = 0; side < 2; ++side) {
    const Array &other = operands[1 - side], &other_size = sizes[1 - side];
    const Contraction contraction{
        .used_up = only(axis),
        .with_signs = [&](const Array& x) { return box_.dot(x, other, axis); },
        .in_magnitude = [&](const Array& x) { return box_.dot(x, other_size, axis); },
        .squared = [&](const Array& x) { return box_.dot(x, box_.times(other, other), axis); },
        .weights_vary = other.axes & ~only(axis),
        .result = sums};
    add_errors(box_, errors, contracted(box_, of(step.operands[side]), contraction), scalar(1));

    // Products can round alike only as far as one of the operands repeats or vanishes.
    const Array totals = box_.total(sizes[side], axis);
    const double* next = totals.data;
    const Array steps = box_.along(sizes[side], axis, [&](std::span<const double> run) {
      return effective_steps(run, arithmetic.accumulator.unit_roundoff * *next++);
    });
    most_steps = box_.map(most_steps, steps, [](double x, double y) { return std::max(x, y); });
  }

  const Array &left_reach = reach_[step.operands[0]], &right_reach = reach_[step.operands[1]];
  if (const Array both = box_.dot(left_reach, right_reach, axis))
    errors.push_back(bounded(index, Cause::second_order, "second order", both));
  const Array magnitude = box_.dense(
      box_.dot(box_.plus(sizes[0], left_reach), box_.plus(sizes[1], right_reach), axis), step.axes);
  const Array quantum =
      box_.dense(quantum_of_products(box_, operands[0], operands[1], axis), step.axes);
  most_steps = box_.dense(most_steps, step.axes);
  std::vector<Budget> budgets(box_.size(step.axes));
  for (std::size_t i = 0; i < budgets.size(); ++i) {
    Sum sum = Sum::unordered(static_cast<double>(box_.count[axis]), sums.data[i], magnitude.data[i],
                             left_reach || right_reach ? 0 : quantum.data[i]);
    sum.effective_steps = most_steps.data[i];
    if (arithmetic.promoted_every > 0 && arithmetic.promoted_every < sum.steps) {
      // The rms size of the runs between promotions is largest if one holds all the products.
      sum.promoted_size = sum.bound * std::sqrt(arithmetic.promoted_every / sum.steps);
    }
    if (!std::isfinite(sums.data[i])) continue;
    if (arithmetic.tf32) budgets[i].add(at_most("tf32 operands", 2 * tf32_error * sum.magnitude));
    if (!arithmetic.sums_exactly(sum.magnitude, sum.quantum))
      add_accumulation(budgets[i], sum, arithmetic);
  }
  errors.push_back(accumulation(index, budgets));
  return errors;
}

Errors TileErrors::of_gather(int index) {
  const Step& step = program_[index];
  const auto pick = [&](const Array& x) { return values_.gathered(step, x); };
  Contraction contraction{.with_signs = pick, .in_magnitude = pick, .result = values_.value[index]};
  for (std::size_t i = 0; i < step.along.size(); ++i) {
    contraction.used_up |= only(step.along[i]);
    contraction.weights_vary |= program_[step.operands[i + 1]].axes;
  }
  contraction.rearranges = step.node->rearranges;
  return contracted(box_, of(step.operands[0]), contraction);
}

}  // namespace ulpwise::engine
