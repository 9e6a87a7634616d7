#include "oracle/formula/residuals.hpp"

#include <numbers>

#include "device/vectorised.hpp"
#include "oracle/numbers/coarse_parts.hpp"
#include "oracle/numbers/row_math.hpp"

namespace ulpwise::engine {
namespace {

constexpr double residual_of_pi = 0x1.1a62633145c07p-53;
// The rests are multiplied in segments, so that no term passes through many roundings.
constexpr std::int64_t rest_segment = 128;
constexpr double underflowed = 0x1p-1000;

ULPWISE_VECTORISED Bounded residual_of_sum(std::span<const double> run, double sum) {
  double magnitude = 0, coarse = 0, rest = 0, rest_magnitude = 0;
#pragma omp simd reduction(+ : magnitude)
  for (std::size_t i = 0; i < run.size(); ++i) magnitude += std::abs(run[i]);
  const double split = splitter(magnitude, 50);
#pragma omp simd reduction(+ : coarse, rest, rest_magnitude)
  for (std::size_t i = 0; i < run.size(); ++i) {
    const double part = (run[i] + split) - split;
    coarse += part;
    rest += run[i] - part;
    rest_magnitude += std::abs(run[i] - part);
  }
  const double roundings = static_cast<double>(run.size()) + 2;
  return {(coarse - sum) + rest,
          fp64_roundoff * (roundings * rest_magnitude + 2 * std::abs(coarse - sum))};
}

// An operand of a product, as a part with few bits and the rest, which takes in its residual.
struct Parts {
  Array coarse, rest;
  // For each run: the sum of its magnitudes, and bounds on what a product may lose of an element.
  Array magnitude, largest, most_lost, all_lost;
};

Parts parts_of(const Box& box, const Array& value, const Array& residual, const Array& radius,
               int axis) {
  const std::int64_t count = box.count[axis];
  const int bits = coarse_bits(count);
  const Order layout = innermost(value.axes, axis);
  Parts parts{box.make(layout), box.make(layout)};
  std::int64_t done = 0;
  parts.largest = box.along(value, axis, [&](std::span<const double> run) {
    const double most = largest_magnitude(run);
    split_run(run, splitter(most, bits), parts.coarse.data + done, parts.rest.data + done);
    done += count;
    return most;
  });
  parts.rest = box.plus(parts.rest, residual);
  parts.magnitude = box.total(box.magnitude(value), axis);
  // The rest is summed in plain fp64, and the coarse part is at most twice its element.
  const std::int64_t chain = std::min(count, rest_segment) + 2 * (count / rest_segment) + 8;
  const Array roundings = scalar(2 * static_cast<double>(chain) * fp64_roundoff);
  const Array lost = box.plus(box.times(box.magnitude(parts.rest), roundings), radius);
  parts.most_lost = box.along(lost, axis, largest_magnitude);
  parts.all_lost = box.total(lost, axis);
  return parts;
}

// By Hoelder's inequality, either way round.
Array lost_of(const Box& box, const Parts& own, const Parts& other) {
  return box.map(box.times(own.most_lost, box.plus(other.magnitude, other.all_lost)),
                 box.times(own.all_lost, box.plus(other.largest, other.most_lost)),
                 [](double first, double second) { return std::min(first, second); });
}

}  // namespace

TileResiduals::TileResiduals(TileValues& values)
    : residual(values.program.size()), values_(values), box_(values.box) {}

void TileResiduals::compute_elementwise(int index) {
  const Step& step = values_.program[index];
  const auto is_inexact = [&](int operand) { return residual[operand] || values_.radius[operand]; };
  const Function function = step.node->function;
  if (passes_value_on(*step.node) || function == Function::loose) {
    residual[index] = residual[step.operands[0]];
    values_.radius[index] = values_.radius[step.operands[0]];
    return;
  }
  const bool is_exact = step.node->whole || function >= Function::maximum;
  if (is_exact && std::ranges::none_of(step.operands, is_inexact)) return;
  Runnable runs(box_, step.axes);
  const Array own = box_.make(step.axes), bound = box_.make(step.axes);
  refine(runs.call(step, values_.value, values_.value[index]), runs.of(residual, step.operands),
         runs.of(values_.radius, step.operands), own.data, bound.data);
  const auto unless_zero = [&](const Array& x) {
    return std::any_of(x.data, x.data + box_.size(step.axes), [](double each) { return each != 0; })
               ? x
               : Array{};
  };
  residual[index] = unless_zero(own);
  values_.radius[index] = unless_zero(bound);
}

void TileResiduals::compute_sum(int index) {
  const Step& step = values_.program[index];
  const int axis = step.along[0], operand = step.operands[0];
  const Order order = TileValues::run_order(step);
  const Array sums = box_.dense(values_.value[index], order), own = box_.make(order);
  std::int64_t next = 0;
  const Array made =
      values_.by_runs(step, values_.value[operand], [&](std::span<const double> run) {
        const Bounded of_sum = residual_of_sum(run, sums.data[next]);
        own.data[next++] = of_sum.radius;
        return of_sum.value;
      });
  const Array roundings = scalar((static_cast<double>(box_.count[axis]) + 2) * fp64_roundoff);
  const Array lost = box_.times(box_.magnitude(residual[operand]), roundings);
  residual[index] = box_.plus(made, values_.summed(step, residual[operand]));
  values_.radius[index] =
      box_.plus(own, values_.summed(step, box_.plus(lost, values_.radius[operand])));
}

void TileResiduals::compute_scan(int index) {
  const Step& step = values_.program[index];
  const int operand = step.operands[0];
  const Array &terms = values_.value[operand], &radius = values_.radius[operand];
  const Array roundings =
      scalar((2 * static_cast<double>(box_.count[step.along[0]]) + 4) * fp64_roundoff);
  Array own = lost_in_scan(box_, step, terms, values_.value[index]);
  const bool adds = step.node->function == Function::add;
  if (!adds) {
    // What a product lost is as if its factor had been off. Near underflow that tells nothing.
    const Array relative = box_.map(own, values_.value[index], [](double lost, double y) {
      return lost == 0 ? 0 : std::abs(y) > 0x1p-900 ? lost / y : infinity;
    });
    own = box_.times(relative, terms);
  }
  const Array moved = box_.plus(own, residual[operand]), size = box_.magnitude(moved);
  const Array lost = box_.plus(box_.times(size, roundings), radius);
  if (adds) {
    residual[index] = values_.summed(step, moved);
    values_.radius[index] = values_.summed(step, lost);
    return;
  }
  residual[index] = values_.through_product(index, moved, [](double w) { return w; });
  values_.radius[index] =
      box_.plus(values_.through_product(index, lost, [](double w) { return std::abs(w); }),
                values_.beyond_first_order(index, box_.plus(size, radius)));
}

void TileResiduals::compute_max(int index) {
  const Step& step = values_.program[index];
  const int axis = step.along[0], operand = step.operands[0];
  if (!residual[operand] && !values_.radius[operand]) return;
  const Array behind =
      box_.plus(box_.map(values_.value[operand], values_.value[index],
                         [](double x, double most) { return x == most ? 0 : x - most; }),
                residual[operand]);
  residual[index] = box_.along(behind, axis, largest);
  values_.radius[index] = box_.plus(
      shift_of_max(box_, behind, values_.radius[operand], residual[index], axis),
      box_.map(values_.value[index],
               [](double most) { return std::isfinite(most) ? 0x1p-90 * std::abs(most) : 0; }));
}

// x y = coarse(x) coarse(y) + coarse(x) rest(y) + rest(x) y, of which the first is exact.
void TileResiduals::compute_dot(int index) {
  const Step& step = values_.program[index];
  const int axis = step.along[0];
  const auto parts = [&](int operand) {
    return parts_of(box_, values_.value[operand], residual[operand], values_.radius[operand], axis);
  };
  const Parts x = parts(step.operands[0]), y = parts(step.operands[1]);
  const Array ahead =
      box_.map(box_.dot(x.coarse, y.coarse, axis), values_.value[index], std::minus());
  const Array whole_y = box_.plus(y.coarse, y.rest);
  Array rests;
  for (std::int64_t first = 0; first < box_.count[axis]; first += rest_segment) {
    const Box segment = box_.slice(axis, Range{first, rest_segment}.within({0, box_.count[axis]}));
    const auto here = [&](const Array& part) { return advanced(part, axis, first); };
    segment.add_dot(here(x.coarse), here(y.rest), axis, rests);
    segment.add_dot(here(x.rest), here(whole_y), axis, rests);
  }
  residual[index] = box_.plus(ahead, rests);
  const double tiny = static_cast<double>(box_.count[axis]) * underflowed;
  values_.radius[index] = box_.map(
      box_.plus(lost_of(box_, x, y), lost_of(box_, y, x)), ahead,
      [&](double lost, double part) { return lost + 4 * fp64_roundoff * std::abs(part) + tiny; });
}

void TileResiduals::compute(int index) {
  const Step& step = values_.program[index];
  Array& radius = values_.radius[index];
  switch (step.node->kind) {
    case Kind::pi:
      residual[index] = scalar(residual_of_pi);
      radius = scalar(residual_of_pi * fp64_roundoff);
      return;
    case Kind::gather: residual[index] = values_.gathered(step, residual[step.operands[0]]); return;
    case Kind::elementwise: return compute_elementwise(index);
    case Kind::max: compute_max(index); break;
    case Kind::sum:
    case Kind::scatter: compute_sum(index); break;
    case Kind::scan: compute_scan(index); break;
    case Kind::dot: compute_dot(index); break;
    default: return;
  }
  if (!residual[index]) return;
  radius = box_.map(radius, residual[index], [](double r, double rest) {
    return r + std::abs(rest) < infinity ? r : infinity;
  });
  residual[index] = finite_part(box_, residual[index]);
}

}  // namespace ulpwise::engine
