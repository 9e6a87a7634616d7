// The errors of a dot product: its own, and what it passes on.
#include <numbers>

#include "oracle/budget/sum.hpp"
#include "oracle/formula/convolutions.hpp"
#include "oracle/formula/errors.hpp"
#include "oracle/formula/lanes.hpp"

namespace ulpwise::engine {
namespace {

using Form = SharedProducts::Form;
using Run = std::span<const double>;

// What the matrix unit does to the operands: each is a sum over the terms.
struct Conversions {
  // `smaller` is the operand that is at hand, and the products are with the other.
  Conversions(TileValues& values, const Step& dot, int smaller, SharedProducts& products) {
    const Arithmetic arithmetic = values.program.arithmetic_of_dot(dot);
    const SharedProducts own(values, dot, smaller);
    const auto product = [&](Form of_smaller, Form of_larger) {
      return products.with(own.formed(values.box, values.of(dot.operands[smaller]), of_smaller),
                           of_larger);
    };
    // One that has errors already gets a source for this.
    const auto is_exact = [&](int side) { return values.program[dot.operands[side]].is_exact; };
    if (arithmetic.tf32 && is_exact(smaller))
      squared_ulps.push_back(product(Form::squared_tf32_ulp, Form::square));
    if (arithmetic.tf32 && is_exact(1 - smaller))
      squared_ulps.push_back(product(Form::square, Form::squared_tf32_ulp));
    if (arithmetic.flushes_operands)
      flushed = {product(Form::subnormal, Form::magnitude),
                 product(Form::magnitude, Form::subnormal)};
    if (arithmetic.splits_tf32) {
      split = {product(Form::split_rest, Form::magnitude),
               product(Form::magnitude, Form::split_rest),
               product(Form::split_low, Form::split_low)};
    }
  }

  std::vector<Array> squared_ulps, flushed, split;
};

Array sum_of(const Box& box, const std::vector<Array>& arrays) {
  Array sum;
  for (const Array& array : arrays) sum = box.plus(sum, array);
  return sum;
}

// The terms of each result's sum, for a close look.
class Terms {
 public:
  Terms(TileValues& values, const Step& dot)
      : count_(values.box.count[dot.along[0]]), products_(count_) {
    for (int side = 0; side < 2; ++side) {
      operands_[side] = values.box.with_innermost(
          finite_part(values.box, values.of(dot.operands[side])), dot.along[0]);
      values.box.for_each_offset(order_of(dot.axes), operands_[side].strides,
                                 [&](std::int64_t start) { starts_[side].push_back(start); });
    }
  }

  // What the usual terms leave out: products that round alike, and what is really cut.
  void look_closely(std::size_t result, const Arithmetic& arithmetic, Sum& sum, Budget& budget) {
    const Run x(operands_[0].data + starts_[0][result], count_),
        y(operands_[1].data + starts_[1][result], count_);
    std::ranges::transform(x, y, products_.begin(), std::multiplies());
    if (arithmetic.tf32) budget.add(at_most("tf32 operands", tf32_loss(x, y)));
    if (arithmetic.sums_exactly(sum.magnitude, sum.quantum)) return;
    sum.effective_steps =
        std::max(sum.effective_steps,
                 effective_steps(products_, arithmetic.accumulator.unit_roundoff * sum.bound));
    if (arithmetic.short_accumulator && sum.promoted_size > 0) {
      const PromotedRuns runs(products_, static_cast<std::int64_t>(arithmetic.promoted_every));
      sum.promoted_size = std::max(sum.promoted_size, runs.size);
      budget.add(at_most("short accumulator", runs.surplus));
    } else if (arithmetic.short_accumulator) {
      budget.add(at_most("short accumulator", short_accumulator_surplus(products_, sum.bound)));
    }
  }

 private:
  std::int64_t count_;
  std::array<Array, 2> operands_;
  std::array<std::vector<std::int64_t>, 2> starts_;
  std::vector<double> products_;
};

// Products round alike only as far as each operand repeats, and vanish where a weight does.
Array alike_steps_of(const Box& box, const Array& operand, int axis, double u) {
  const Array sizes = box.magnitude(finite_part(box, operand));
  return box.along(sizes, axis, [&](Run run) { return effective_steps(run, u * total_of(run)); });
}

// Of each result, in row-major order.
std::vector<Budget> own_budgets(TileValues& values, int index, int smaller,
                                const Conversions& conversions, bool has_exact_terms) {
  const Program& program = values.program;
  const Box& box = values.box;
  const Step& step = program[index];
  const Arithmetic arithmetic = program.arithmetic_of_dot(step);
  const DotSizes& sizes = values.sizes.at(index);
  const int axis = step.along[0];
  const bool weighs = step.node->skips_zero_weights,
             may_look_closer = program.may_look_closer(step);
  std::optional<Terms> terms;
  if (may_look_closer && program.looks_closely()) terms.emplace(values, step);
  const auto [start, start_quantum] = start_of(values, step);
  const bool leaves_alike = may_look_closer && step.node->in_parts && !weighs;
  // A narrow accumulator in which a softmax's weights vanish has stalled, which no clause admits.
  const double u =
      program.softmax_of(index) != nullptr ? arithmetic.u() : arithmetic.accumulator.unit_roundoff;
  const auto steps_by = [&](int side) {
    return alike_steps_of(box, values.of(step.operands[side]), axis, u);
  };
  // Either operand gives a bound. Which is the smaller depends on a convolution's layout.
  const int counted = weighs ? 0 : is_convolution(*step.node) ? 1 : smaller;
  Array alike_steps = leaves_alike ? Array{} : steps_by(counted);
  // In a narrow accumulator, either operand can make terms vanish.
  if (alike_steps && !weighs && u > arithmetic.u())
    alike_steps = box.map(alike_steps, steps_by(1 - counted),
                          [](double x, double y) { return std::max(x, y); });
  const std::array arrays{values.of(index),
                          sizes.magnitude,
                          sizes.swing ? sizes.swing : values.of(index),
                          sizes.widest_segment,
                          has_exact_terms ? sizes.quantum : Array{},
                          sizes.terms ? sizes.terms : scalar(static_cast<double>(box.count[axis])),
                          alike_steps,
                          start,
                          start_quantum,
                          sum_of(box, conversions.squared_ulps),
                          sum_of(box, conversions.flushed),
                          sum_of(box, conversions.split)};

  std::vector<Budget> budgets(box.size(step.axes));
  const auto write = [&](const double* const* runs, std::int64_t i, std::size_t result) {
    const auto at = [&](int which) { return runs[which][i]; };
    const double value = at(0), magnitude = at(1), swing = std::abs(at(2)), widest = at(3),
                 quantum = at(4), steps = at(5);
    const double alike = at(6), addend = at(7), addend_quantum = at(8), squared_ulps = at(9),
                 flushed = at(10), split = at(11);
    if (!std::isfinite(value) || magnitude == 0) return;
    Budget& budget = budgets[result];
    Sum sum = Sum::unordered(steps, value, magnitude, std::min(quantum, addend_quantum));
    if (step.node->in_parts) {
      sum.swing = swing;
      sum.bound = std::min(sum.bound, partial_sum_bound(swing, widest, magnitude, arithmetic));
    }
    sum.bound += addend;
    sum.effective_steps = std::min(alike, steps * steps);
    if (weighs)
      sum.usual_share =
          std::clamp(std::sqrt(sum.swing / magnitude), least_usual_share(arithmetic), 1.0);
    if (const double share = arithmetic.promoted_every / steps; share > 0 && share < 1) {
      // A run between promotions usually holds its share of the swing, or the root of its count
      // times the mean product. Their rms size is largest if one holds all the products.
      const double usual = std::max(share * sum.swing, std::sqrt(share / steps) * magnitude) +
                           std::sqrt(share) * addend;
      sum.promoted_size = may_look_closer ? usual : std::max(usual, sum.bound * std::sqrt(share));
    }
    if (squared_ulps > 0)
      budget.add({.name = "tf32 operands", .sigma = std::sqrt(squared_ulps / 3)});
    if (flushed + split > 0) budget.add(at_most("converted operands", flushed + split));
    if (step.takes_scale && arithmetic.truncation_loss == 0)
      add_moved_scale(budget, sum, arithmetic);
    if (terms) terms->look_closely(result, arithmetic, sum, budget);
    if (!arithmetic.sums_exactly(magnitude + addend, sum.quantum))
      add_accumulation(budget, sum, arithmetic);
  };
  box.for_each_run(order_of(step.axes), arrays,
                   [&](const double* const* runs, std::int64_t count, std::int64_t done) {
                     for (std::int64_t i = 0; i < count; ++i) write(runs, i, done + i);
                   });
  return budgets;
}

}  // namespace

// An operand's errors, with those of its conversion to tf32, which may cut or round. Cutting loses
// up to an ulp, and of_dot() allows for the part of that which is the same everywhere.
Errors TileErrors::with_conversion(int index, int side, int operand) {
  Errors errors = entering(operand);
  if (!program_.arithmetic_of_dot(program_[index]).tf32) return errors;
  const Format& tf32 = format_of(Type::tf32);
  Source source = source_at(index, side == 0 ? Cause::left : Cause::right, "tf32 operands");
  source.varies = source.independent = program_[operand].axes;
  source.key = values_.of(operand);
  source.key_bits = key_bits_of(tf32);
  source.sigma = scalar(std::numbers::inv_sqrt3);
  source.worst = scalar(1);
  const Array ulps = box_.map(source.key, reach_[operand], [&](double x, double reach) {
    const double ulp = tf32.ulp(std::abs(x) + reach);
    return std::isfinite(x) && (reach > 0 || lowest_bit(x) < ulp) ? ulp : 0;
  });
  errors.push_back({std::make_shared<const Source>(std::move(source)), ulps});
  if (!program_.samples()) return errors;
  return carried(drawn(box_, program_.whole(), program_[operand].axes, values_.of(operand), errors,
                       program_.seed()));
}

Errors TileErrors::passed_through_dot(int index, int side, const Errors& errors,
                                      SharedProducts& products) {
  const Step& step = program_[index];
  const auto with = [&](Form form) {
    return [&products, form](const Array& x) { return products.with(x, form); };
  };
  return contracted(box_, errors,
                    {.used_up = only(step.along[0]),
                     .with_signs = with(Form::itself),
                     .in_magnitude = with(Form::magnitude),
                     .squared = with(Form::square),
                     .weights_vary = program_[step.operands[1 - side]].axes & step.axes,
                     .result = values_.of(index),
                     .finish = [&] { products.finish(); }});
}

Errors TileErrors::of_dot(int index) {
  const Step& step = program_[index];
  const int axis = step.along[0];
  const auto is_exact = [&](int side) { return program_[step.operands[side]].is_exact; };
  // The choice must not hang on how many rows are computed together.
  const auto cost = [&](int side) {
    const AxisSet axes = program_[step.operands[side]].axes;
    return std::pair(is_exact(side), program_.whole().size(axes & ~row_axes_));
  };
  const int smaller = cost(0) <= cost(1) ? 0 : 1;
  const SoftmaxMean* softmax = program_.softmax_of(index);
  Errors errors;
  std::optional<Conversions> conversions;
  std::array<Array, 2> lanes, reaches;
  for (int side = 0; side < 2; ++side) {
    SharedProducts products(values_, step, 1 - side);
    if (side == smaller) conversions.emplace(values_, step, smaller, products);
    if (softmax != nullptr && side == 0) {
      errors = of_softmax_dot(*softmax, products);
    } else if (!is_exact(side)) {
      const Errors of_operand = with_conversion(index, side, step.operands[side]);
      add_errors(box_, errors, passed_through_dot(index, side, of_operand, products), scalar(1));
      lanes[side] = lanes_in(box_, of_operand);
    }
    products.finish();
    if (!is_exact(side)) reaches[side] = reach_[step.operands[side]];
  }
  if (reaches[0] && reaches[1] && program_.samples()) {
    const Array both = only_drawn(box_, box_.dot(lanes[0], lanes[1], axis));
    errors = carried(box_.plus(lanes_in(box_, errors), both));
  } else if (const Array both = box_.dot(reaches[0], reaches[1], axis)) {
    errors.push_back(remainder(index, both));
  }
  if (program_.arithmetic_of_dot(step).tf32) {
    // Cutting shrinks all the results alike.
    const Array is_cut =
        is_exact(0) && is_exact(1) ? sum_of(box_, conversions->squared_ulps) : scalar(1);
    Source shrinking = source_at(index, Cause::rescaling, "tf32 operands");
    shrinking.varies = 0;
    shrinking.key = scalar(1);
    shrinking.bias = shrinking.worst = scalar(2 * tf32_error);
    errors.push_back({std::make_shared<const Source>(std::move(shrinking)),
                      box_.map(values_.of(index), is_cut, [](double sum, double cut) {
                        return cut > 0 && std::isfinite(sum) ? sum : 0;
                      })});
  }
  const std::vector<Budget> budgets =
      own_budgets(values_, index, smaller, *conversions, !reaches[0] && !reaches[1]);
  errors.push_back(
      {std::make_shared<const Source>(accumulation(index, budgets, order_of(step.axes))),
       scalar(1)});
  return errors;
}

}  // namespace ulpwise::engine
