// The floors of sums and dots. floors.cpp has those of the other steps.
#include "device/vectorised.hpp"
#include "oracle/formula/floor_rules.hpp"
#include "oracle/formula/floors.hpp"

namespace ulpwise::engine {
namespace {

// Whether more sizes could raise a floor, as they could where there have been no terms yet.
ULPWISE_VECTORISED bool is_capped(std::span<const double> variances, const double* sizes) {
  constexpr double sigmas = floor_share * usual_sigmas;
  double capped = 0;
#pragma omp simd reduction(+ : capped)
  for (std::size_t i = 0; i < variances.size(); ++i)
    capped += sizes[i] * sizes[i] <= sigmas * sigmas * variances[i] ? 1. : 0.;
  return capped > 0;
}

// Runs of the sums, their swings and quanta, and of the spread and cap for each unit of swing.
ULPWISE_VECTORISED void write_dot_floors(const double* const* runs, double roundoff,
                                         std::span<double> spreads, double* caps) {
  const double *sums = runs[0], *swings = runs[1], *quanta = runs[2], *rates = runs[3],
               *cap_rates = runs[4];
#pragma omp simd
  for (std::size_t i = 0; i < spreads.size(); ++i) {
    const double swing = floor_rules::erring_swing(sums[i], swings[i], quanta[i], roundoff);
    spreads[i] = swing * rates[i];
    caps[i] = swing * cap_rates[i];
  }
}

// Runs of a sum's own floor, of what its terms pass on, and of a softmax's mean and what they pass
// to its total. Each is a spread or a variance, and then a cap.
ULPWISE_VECTORISED void write_with_terms(const double* const* runs, std::span<double> spreads,
                                         double* caps) {
  const double *own = runs[0], *own_caps = runs[1], *variances = runs[2], *sizes = runs[3],
               *means = runs[4];
  const double *total_variances = runs[5], *total_sizes = runs[6];
  const auto write = [=](std::size_t i) {
    double passed = std::sqrt(variances[i]), size = sizes[i], spread = own[i], cap = own_caps[i];
    floor_rules::centre(means[i], total_variances[i], total_sizes[i], passed, size);
    floor_rules::add_terms(passed, size, spread, cap);
    spreads[i] = spread;
    caps[i] = cap;
  };
#pragma omp simd
  for (std::size_t i = 0; i < spreads.size(); ++i) write(i);
}

}  // namespace

void TileFloors::add_terms(int index, TileFloors& part) {
  const Step& step = program_[index];
  const Box& box = part.box_;
  const int axis = step.along[0];
  if (step.node->kind == Kind::max || step.node->whole) return;
  Terms& terms = terms_[index];
  const bool only_coarse = counts_only_coarse(program_, index, box_.count[axis]);
  const auto add_alone = [&](const Variances& errors, Sums& sums) {
    Sums more{box.total(errors.of_terms.variance, axis), box.total(errors.of_terms.size, axis)};
    if (const double u = errors.roundoff; u > 0) {
      const Array& own = part.values_.of(step.operands[0]);
      more = {box.times(box.folded(own, axis, Fold::squares), scalar(u * u / 3)),
              box.times(box.folded(own, axis, Fold::magnitudes), scalar(u))};
    }
    sums = {box.plus(sums.variance, more.variance), box.plus(sums.size, more.size)};
  };
  if (step.node->kind == Kind::sum) {
    const Array& values = part.values_.of(step.operands[0]);
    terms.magnitude = box.plus(terms.magnitude, box.folded(values, axis, Fold::magnitudes));
    terms.count = box.plus(terms.count, box.folded(values, axis, Fold::nonzeros));
    return add_alone(part.entering(step.operands[0], axis, only_coarse), terms.passed);
  }
  const SoftmaxMean* softmax = program_.softmax_of(index);
  for (int side = 0; side < 2; ++side) {
    const Variances& errors = part.entering(step.operands[side], axis, only_coarse);
    const double u = errors.roundoff;
    if (!errors.of_terms.variance && u == 0) continue;
    const Array& own = part.values_.of(step.operands[side]);
    const Array& other = part.values_.of(step.operands[1 - side]);
    Sums& passed = terms.passed;
    const auto add = [&](const Array& written, int power, Array& sums) {
      const Powers first = u > 0 ? Powers{own, power} : Powers{written, 1}, second{other, power};
      const double factor = u == 0 ? 1 : power == 2 ? u * u / 3 : u;
      box.add_least_dot(side == 0 ? first : second, side == 0 ? second : first, factor, axis, sums);
    };
    add(errors.of_terms.variance, 2, passed.variance);
    // Once the sizes are enough, they seldom fall short again.
    terms.is_capped =
        !passed.size ||
        ((terms.is_capped || ++terms.parts % 4 == 0) &&
         is_capped(std::span(passed.variance.data, box.size(step.axes)), passed.size.data));
    if (terms.is_capped) add(errors.of_terms.size, 1, passed.size);
    if (softmax != nullptr && side == 0 && errors.earliest <= softmax->exponent)
      add_alone(errors, terms.alone);
  }
}

Floor TileFloors::with_terms(int index, const Floor& own) {
  const Terms& terms = terms_.at(index);
  if (!terms.passed.variance) return own;
  const SoftmaxMean* softmax = terms.alone.variance ? program_.softmax_of(index) : nullptr;
  const Array mean = softmax != nullptr ? values_.of(softmax->mean) : Array{};
  const Array of_scores =
      softmax == nullptr
          ? Array{}
          : box_.map(terms.alone.size, values_.of(softmax->total), floor_rules::if_small<double>);
  const std::array arrays{own.spread,        own.cap, terms.passed.variance,
                          terms.passed.size, mean,    terms.alone.variance,
                          of_scores};
  Floor floor{box_.make(program_[index].axes), box_.make(program_[index].axes)};
  box_.for_each_run(order_of(floor.spread.axes), arrays,
                    [&](const double* const* runs, std::int64_t count, std::int64_t done) {
                      write_with_terms(runs, std::span(floor.spread.data + done, count),
                                       floor.cap.data + done);
                    });
  return floor;
}

Floor TileFloors::of_sum(int index) {
  const Step& step = program_[index];
  const Terms& terms = terms_.at(index);
  const Array sums = box_.dense(values_.of(index), step.axes),
              magnitudes = box_.dense(terms.magnitude, step.axes);
  const Array counts = box_.dense(terms.count, step.axes);
  const Floor own{box_.make(step.axes), box_.make(step.axes)};
  for (std::int64_t i = 0; i < box_.size(step.axes); ++i) {
    const Budget budget = own_budget_of_sum(program_, index, counts.data[i], sums.data[i],
                                            magnitudes.data[i], lowest_bit(sums.data[i]));
    own.spread.data[i] = spread_in(budget);
    own.cap.data[i] = budget.limit(usual_sigmas);
  }
  return with_terms(index, own);
}

Floor TileFloors::of_dot(int index) {
  const Step& step = program_[index];
  const Arithmetic arithmetic = program_.arithmetic_of_dot(step);
  const Array sums = values_.of(index);
  const DotSizes& sizes = values_.sizes[index];
  const auto per_swing = [&](double terms) { return budget_per_swing(program_, index, terms); };
  const Array terms =
      sizes.terms ? sizes.terms : scalar(static_cast<double>(box_.count[step.along[0]]));
  const std::array arrays{
      sums, sizes.swing ? sizes.swing : sums, sizes.quantum ? sizes.quantum : scalar(infinity),
      box_.map(terms, [&](double steps) { return spread_in(per_swing(steps)); }),
      box_.map(terms, [&](double steps) { return per_swing(steps).limit(usual_sigmas); })};
  const Order order = box_.layout_of(sums);
  const Floor own{box_.make(order), box_.make(order)};
  box_.for_each_run(
      order, arrays, [&](const double* const* runs, std::int64_t count, std::int64_t done) {
        write_dot_floors(runs, arithmetic.coarsest_sum_roundoff(),
                         std::span(own.spread.data + done, count), own.cap.data + done);
      });
  return with_terms(index, own);
}

}  // namespace ulpwise::engine
