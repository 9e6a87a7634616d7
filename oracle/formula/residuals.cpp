#include "oracle/formula/residuals.hpp"

#include <numbers>

#include "oracle/numbers/coarse_parts.hpp"
#include "oracle/numbers/row_math.hpp"
#include "oracle/vectorised.hpp"

namespace ulpwise::engine {
namespace {

constexpr double residual_of_pi = 0x1.1a62633145c07p-53;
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
  Order layout = order_of(value.axes & ~only(axis));
  layout.push_back(axis);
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
  const Array roundings = scalar(2 * (static_cast<double>(count) + 8) * fp64_roundoff);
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
  if (function < Function::round || function == Function::loose) {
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
  const Array sums = box_.dense(values_.value[index], step.axes), own = box_.make(step.axes);
  const auto whole = [&](const Array& x) { return x ? box_.dense(x, step.axes | only(axis)) : x; };
  std::int64_t next = 0;
  const Array made =
      box_.along(whole(values_.value[operand]), axis, [&](std::span<const double> run) {
        const Bounded of_sum = residual_of_sum(run, sums.data[next]);
        own.data[next++] = of_sum.radius;
        return of_sum.value;
      });
  const Array of_terms = whole(residual[operand]);
  const Array roundings = scalar((static_cast<double>(box_.count[axis]) + 2) * fp64_roundoff);
  residual[index] = box_.plus(made, box_.total(of_terms, axis));
  values_.radius[index] =
      box_.plus(box_.plus(own, box_.times(box_.total(box_.magnitude(of_terms), axis), roundings)),
                box_.total(whole(values_.radius[operand]), axis));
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
  residual[index] = box_.plus(box_.plus(ahead, box_.dot(x.coarse, y.rest, axis)),
                              box_.dot(x.rest, whole_y, axis));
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
    case Kind::sum: compute_sum(index); break;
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
