// The errors of sums, scans, maxima and gathers: their own, and what they pass on.
#include <unordered_map>
#include <utility>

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

// In any order, in chains of at most that many terms, from 0 or from a number of the size `start`.
// Adding zero is exact.
Budget summation_error(std::span<const double> run, double total, double magnitude, double quantum,
                       double start, double chain, bool takes_scale, const Arithmetic& arithmetic) {
  std::vector<double> nonzero;
  if (std::ranges::count(run, 0.0) > 0)
    std::ranges::remove_copy(run, std::back_inserter(nonzero), 0.0);
  const std::span<const double> terms = nonzero.empty() ? run : nonzero;
  const auto count = static_cast<double>(terms.size());
  const Chains chains(terms, chain);
  Sum sum = Sum::unordered(chains.steps, total, magnitude, quantum);
  Budget budget;
  if (takes_scale) add_moved_scale(budget, sum, arithmetic);
  sum.bound += start;
  if (!arithmetic.sums_exactly(sum.magnitude + start, sum.quantum)) {
    sum.effective_steps = effective_steps(terms, arithmetic.accumulator.unit_roundoff * sum.bound,
                                          count / chain, chains.widest_share) -
                          (std::min(count, chain) - sum.steps);
    add_accumulation(budget, sum, arithmetic);
  }
  if (arithmetic.sum_roundoff <= arithmetic.u()) return budget;
  sum.steps = std::min(count, most_narrow_steps);
  sum.effective_steps =
      std::min(effective_steps(terms, arithmetic.sum_roundoff * sum.bound), most_narrow_steps);
  add_accumulation(budget, sum, arithmetic.in_sum_type());
  return budget;
}

// For each prefix of the terms, as summation_error. A partial sum's spacing changes along the way,
// so terms round alike only while it stays the same.
void add_running_errors(std::span<const double> terms, const double* sums, const double* magnitudes,
                        const Arithmetic& arithmetic, std::vector<Budget>& budgets) {
  std::unordered_map<double, double> alike;  // Their errors' bounds, by the terms' nearest spacing.
  double squares = 0, spacing = 0;
  for (std::size_t i = 0; i < terms.size(); ++i) {
    Sum sum = Sum::unordered(static_cast<double>(i + 1), sums[i], magnitudes[i]);
    const double step = arithmetic.accumulator.unit_roundoff * sum.bound;
    if (step > 0 && std::isfinite(step)) {
      if (std::exchange(spacing, 2 * binade(step)) != spacing) alike.clear();
      const double own = std::min(std::abs(terms[i]), step);
      double& earlier = alike[std::trunc(terms[i] / spacing)];
      squares += own * (2 * earlier + own);
      earlier += own;
      sum.effective_steps = squares / step / step;
    }
    if (Budget& budget = budgets.emplace_back(); i > 0) add_accumulation(budget, sum, arithmetic);
  }
}

// Each product errs by u of itself, in any order. A factor near 1 takes off about the same each
// time, and so errs alike. What underflows is lost, and later factors scale that too.
void add_running_product_errors(std::span<const double> factors, const double* products,
                                const Arithmetic& arithmetic, std::vector<Budget>& budgets) {
  const Format& format = arithmetic.compute;
  const double tiny = arithmetic.flushes_operands ? format.min_normal : format.min_positive;
  double near_one = 0, lost = 0;
  for (std::size_t i = 0; i < factors.size(); ++i) {
    const double size = std::abs(products[i]), factor = std::abs(factors[i]);
    const auto steps = static_cast<double>(i);
    near_one += factor != 1 && std::abs(factor - 1) < 0x1p-10 ? 1 : 0;
    lost = influence(lost, factor) + (size < format.min_normal && factor != 0 ? tiny : 0);
    Budget& budget = budgets.emplace_back();
    if (!std::isfinite(size)) continue;
    budget.add(product_term(size, steps, near_one, arithmetic));
    budget.add(at_most("underflow", lost));
  }
}

Share whole_share(Source source) {
  return {std::make_shared<const Source>(std::move(source)), scalar(1)};
}

}  // namespace

std::pair<Array, Array> start_of(TileValues& values, const Step& sum) {
  const Box& box = values.box;
  if (sum.addends.empty()) return {{}, scalar(infinity)};
  Array scale = scalar(1), size, quantum = scalar(infinity);
  for (const int step : sum.scales) scale = box.times(scale, values.of(step));
  for (const int step : sum.addends) {
    const Array start = box.map(values.of(step), scale, [](double x, double by) {
      return std::isfinite(x / by) ? x / by : 0;
    });
    size = box.plus(size, box.magnitude(start));
    quantum = box.map(quantum, start,
                      [](double least, double x) { return std::min(least, lowest_bit(x)); });
  }
  return {size, quantum};
}

Source TileErrors::accumulation(int step, const std::vector<Budget>& budgets,
                                const Order& order) const {
  Source source = source_at(step, Cause::own, program_[step].label.c_str());
  source.independent = source.varies;
  source.bias_group = Source::of_sum;
  for (const auto part : source_parts) source.*part = box_.make(order);
  for (std::size_t i = 0; i < budgets.size(); ++i) {
    source.sigma.data[i] = budgets[i].sigma();
    source.bias.data[i] = budgets[i].bias();
    source.worst.data[i] = budgets[i].limit(most_sigmas);
    // Its sigma allows for the terms that round alike, which is nearly all that can be correlated.
    const double correlated =
        budgets[i].mean_limit() - std::min(budgets[i].mean_limit(), budgets[i].bias());
    source.correlated.data[i] = program_.looks_closely()
                                    ? correlated
                                    : std::min(budgets[i].sigma(), budgets[i].mean_limit());
  }
  if (largest_magnitude(std::span(source.bias.data, budgets.size())) == 0) source.bias = {};
  return source;
}

// Of a scatter too.
Errors TileErrors::of_sum(int index) {
  const Step& step = program_[index];
  const int axis = step.along[0], operand = step.operands[0];
  const bool scatters = step.node->kind == Kind::scatter;
  const auto total = [&](const Array& x) { return values_.summed(step, x); };
  const AxisSet of_indices = scatters ? program_[step.operands[1]].axes | only(step.along[1]) : 0;
  // A softmax's rule passes on its weights' errors. Their sum may be a column of ones among the
  // values.
  const SoftmaxMean* softmax = program_.softmax_of(index);
  Errors errors =
      contracted(box_, softmax != nullptr ? Errors{} : entering(operand),
                 {only(axis), total, total, total, of_indices & ~only(axis), values_.value[index]});

  const Order order = TileValues::run_order(step);
  const Array terms = box_.with_innermost(values_.value[operand], axis);
  const Array sums = box_.dense(values_.value[index], order);
  const Array magnitudes =
      box_.dense(total(box_.plus(box_.magnitude(terms), reach_[operand])), order);
  const auto [start, start_quantum] = start_of(values_, step);
  const Array of_terms =
      box_.map(box_.folded(terms, axis, Fold::quantum), total(reach_[operand]),
               [](double quantum, double moved) { return moved > 0 ? 0 : quantum; });
  const Array quanta = box_.dense(
      box_.map(of_terms, start_quantum, [](double x, double y) { return std::min(x, y); }), order);
  const Array starts = box_.dense(start, order);
  const Arithmetic arithmetic =
      softmax != nullptr ? program_.arithmetic_of_dot(program_[softmax->dot]).in_compute_type()
                         : program_.arithmetic_of(step);
  const double chain = scatters || softmax != nullptr
                           ? static_cast<double>(box_.count[axis])
                           : longest_chain(program_.whole().count[axis], arithmetic);
  const bool is_softmax = !scatters && softmax == nullptr && sums_exponentials(step, program_);
  std::vector<Budget> budgets;
  const Array in_order = values_.by_runs(step, terms, [&](std::span<const double> run) {
    const std::size_t i = budgets.size();
    const bool adds = !scatters || run.size() > 1;
    budgets.push_back(adds ? summation_error(run, sums.data[i], magnitudes.data[i], quanta.data[i],
                                             starts.data[i], chain, step.takes_scale, arithmetic)
                           : Budget());
    if (!is_softmax) return 0.0;
    return error_in_order(run, sums.data[i], budgets[i].sigma(), chain, arithmetic);
  });
  errors.push_back(whole_share(accumulation(index, budgets, order)));
  if (largest_magnitude(std::span(in_order.data, budgets.size())) > 0)
    add_errors(box_, errors, {{known_source(), scalar(1)}}, in_order);
  if (is_softmax) {
    const Array bound = box_.along(terms, axis, [&](std::span<const double> run) {
      return rescaling_error(run, program_.arithmetic_of(step).u());
    });
    errors.push_back(bounded(index, Cause::rescaling, "rescaling", bound));
  }
  return errors;
}

Errors TileErrors::of_scan(int index) {
  const Step& step = program_[index];
  const int axis = step.along[0], operand = step.operands[0];
  const bool adds = step.node->function == Function::add;
  const auto weighed_by = [&](double (*weigh)(double)) {
    return [this, &step, index, adds, weigh](const Array& x) {
      return adds ? values_.summed(step, x) : values_.through_product(index, x, weigh);
    };
  };
  // The elements of a run share their errors, so the run's last stands for them all.
  const Array last = box_.along(values_.value[index], axis, [](auto run) { return run.back(); });
  Errors errors = contracted(box_, entering(operand),
                             {.used_up = only(axis),
                              .with_signs = weighed_by([](double w) { return w; }),
                              .in_magnitude = weighed_by([](double w) { return std::abs(w); }),
                              .squared = weighed_by([](double w) { return w * w; }),
                              .weights_vary = adds ? only(axis) : step.axes,
                              .result = last});

  const Order order = innermost(step.axes, axis);
  const Array terms = box_.dense(values_.value[operand], order);
  const Array results = box_.dense(values_.value[index], order);
  const Array magnitudes =
      box_.dense(values_.summed(step, box_.plus(box_.magnitude(terms), reach_[operand])), order);
  std::vector<Budget> budgets;
  for (std::int64_t first = 0; first < box_.size(step.axes); first += box_.count[axis]) {
    const std::span<const double> run(terms.data + first, box_.count[axis]);
    if (adds) {
      add_running_errors(run, results.data + first, magnitudes.data + first,
                         program_.arithmetic_of(step), budgets);
    } else {
      add_running_product_errors(run, results.data + first, program_.arithmetic_of(step), budgets);
    }
  }
  Source own = accumulation(index, budgets, order);
  own.independent &= ~only(axis);
  own.key = last;
  errors.push_back(whole_share(std::move(own)));
  if (!adds && reach_[operand])
    errors.push_back(remainder(index, values_.beyond_first_order(index, reach_[operand])));
  return errors;
}

// Listed, it may be any that can overtake. Sampled, it follows the largest, as a kernel's does.
Errors TileErrors::of_max(int index) {
  const Step& step = program_[index];
  const int axis = step.along[0], operand = step.operands[0];
  const Array &values = values_.value[operand], &most = values_.value[index];
  if (!program_.samples()) {
    const Array shift = shift_of_max(box_, values, reach_[operand], most, axis);
    return shift ? Errors{bounded(index, Cause::own, step.label.c_str(), shift)} : Errors{};
  }
  const Sampled sampled = condensed(operand);
  if (!sampled.lanes) return {};
  const Array is_largest = box_.scanned(values, axis, [](auto run, double* marks) {
    std::fill_n(marks, run.size(), 0);
    if (const auto at = std::ranges::find(run, largest(run)); at != run.end())
      marks[at - run.begin()] = 1;
  });
  const auto of_largest = [&](const Array& x) {
    return box_.total(box_.times(is_largest, x), axis);
  };
  Errors errors = carried(of_largest(sampled.lanes));
  if (!sampled.reach) return errors;
  const Array closing =
      box_.map(box_.plus(sampled.reach, of_largest(sampled.reach)), is_largest,
               [](double reach, double marked) { return marked > 0 ? 0 : reach; });
  errors.push_back(remainder(index, shift_of_max(box_, values, closing, most, axis)));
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
  return contracted(box_, entering(step.operands[0]), contraction);
}

}  // namespace ulpwise::engine
