#include "oracle/formula/values.hpp"

#include <numbers>
#include <numeric>
#include <utility>

#include "oracle/budget/sum.hpp"
#include "oracle/numbers/load.hpp"
#include "oracle/numbers/row_math.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/vectorised.hpp"

namespace ulpwise::engine {
namespace {

ULPWISE_VECTORISED double quantum_of(std::span<const double> run) {
  double quantum = infinity;
#pragma omp simd reduction(min : quantum)
  for (std::size_t i = 0; i < run.size(); ++i) {
    const double bit = lowest_bit(run[i]);
    quantum = bit < quantum ? bit : quantum;
  }
  return quantum;
}

// In pieces, so that no term passes through many roundings.
ULPWISE_VECTORISED Bounded enclosed_sum(std::span<const double> run) {
  constexpr std::int64_t piece = 1024;
  const std::int64_t count = std::ssize(run);
  Sum sum{.steps = static_cast<double>(count), .quantum = quantum_of(run)};
  double total = 0, not_finite = 0;
  for (std::int64_t first = 0; first < count; first += piece) {
    double part = 0, magnitude = 0;
#pragma omp simd reduction(+ : part, magnitude, not_finite)
    for (std::int64_t i = first; i < std::min(first + piece, count); ++i) {
      part += run[i];
      magnitude += std::abs(run[i]);
      not_finite += std::abs(run[i]) < infinity ? 0 : run[i];
    }
    total += part;
    sum.magnitude += magnitude;
  }
  if (not_finite != 0) return {not_finite};
  return fp64_sum(total, sum, static_cast<double>(std::min(count, piece + count / piece + 1)),
                  true);
}

ULPWISE_VECTORISED bool is_all_zero(std::span<const double> run) {
  double others = 0;
#pragma omp simd reduction(+ : others)
  for (std::size_t i = 0; i < run.size(); ++i) others += run[i] == 0 ? 0. : 1.;
  return others == 0;
}

ULPWISE_VECTORISED void round_to_fp32(std::span<double> run) {
#pragma omp simd
  for (std::size_t i = 0; i < run.size(); ++i) run[i] = static_cast<float>(run[i]);
}

bool is_finite(const Box& box, const Array& array) {
  const Array all = box.dense(array, array.axes);
  return std::all_of(all.data, all.data + box.size(all.axes),
                     [](double x) { return std::isfinite(x); });
}

PerAxis strides_of_input(const Step& input) {
  PerAxis strides{};
  for (std::size_t i = 0; i < input.along.size(); ++i)
    strides[input.along[i]] = input.node->tensor->strides()[i];
  return strides;
}

std::int64_t corner_of(const Box& box, AxisSet axes, const PerAxis& strides) {
  std::int64_t corner = 0;
  for (const int axis : order_of(axes)) corner += box.first[axis] * strides[axis];
  return corner;
}

// What the values that are not finite add to a sum that skips zero weights: 0, an infinity or NaN.
Array of_infinite_values(const Box& box, const Array& weights, const Array& values, int axis) {
  const Array positive = box.map(weights, [](double w) { return w > 0 ? 1. : 0.; });
  const Array negative = box.map(weights, [](double w) { return w < 0 ? 1. : 0.; });
  const Array rising = box.map(values, [](double v) { return v < infinity ? 0. : 1.; });
  const Array falling = box.map(values, [](double v) { return v > -infinity ? 0. : 1.; });
  return box.map(
      box.plus(box.dot(positive, rising, axis), box.dot(negative, falling, axis)),
      box.plus(box.dot(positive, falling, axis), box.dot(negative, rising, axis)),
      [](double up, double down) { return (up > 0 ? infinity : 0) - (down > 0 ? infinity : 0); });
}

}  // namespace

double* Runnable::of(const Array& array) {
  if (array) return held_.emplace_back(box_.dense(array, axes_)).data;
  if (!zeros_) zeros_ = box_.zeros(axes_);
  return zeros_.data;
}

Runs Runnable::of(const std::vector<Array>& by_step, const std::vector<int>& operands) {
  Runs runs{};
  for (std::size_t i = 0; i < runs.size(); ++i)
    runs[i] = i < operands.size() ? of(by_step[operands[i]]) : runs[0];
  return runs;
}

Call Runnable::call(const Step& step, const std::vector<Array>& values, const Array& result) {
  return {step.node->function, step.node->type, box_.size(axes_), of(values, step.operands),
          of(result)};
}

TileValues::TileValues(const Program& program, const Box& box, Numbers numbers)
    : program(program),
      box(box),
      value(program.size()),
      radius(program.size()),
      in_fp32_(numbers == Numbers::fp32),
      encloses_(numbers == Numbers::fp64_with_radii) {}

// For each element of a gather's result, its offset in something that has these axes and strides.
Array TileValues::places(const Step& gather, AxisSet axes, const PerAxis& strides) const {
  Array offsets = scalar(0);
  for (std::size_t i = 0; i < gather.along.size(); ++i) {
    const int axis = gather.along[i];
    if ((axes & only(axis)) == 0) continue;
    axes &= ~only(axis);
    offsets = box.plus(offsets, box.map(value[gather.operands[i + 1]], [&](double index) {
      return static_cast<double>(program.checked_index(gather, i, index) * strides[axis]);
    }));
  }
  const Array rest = box.make(axes);
  double* next = rest.data;
  box.for_each_offset(order_of(axes), strides,
                      [&](std::int64_t offset) { *next++ = static_cast<double>(offset); });
  return box.dense(box.plus(offsets, rest), offsets.axes | axes);
}

Array TileValues::gathered(const Step& gather, const Array& array) const {
  if (!array) return array;
  return box.map(places(gather, array.axes, array.strides),
                 [&](double offset) { return array.data[static_cast<std::int64_t>(offset)]; });
}

// An input, or a gather from one.
Array TileValues::loaded(const Step& step) const {
  const bool gathers = step.node->kind == Kind::gather;
  const Step& input = gathers ? program[step.operands[0]] : step;
  const Tensor& tensor = *input.node->tensor;
  const PerAxis strides = strides_of_input(input);
  Array result = box.make(step.axes);
  const std::int64_t size = box.size(step.axes);
  if (size == 0) return result;
  if (!gathers) {
    Order outer = order_of(step.axes);
    const std::int64_t length = outer.empty() ? 1 : box.count[outer.back()];
    const std::int64_t stride = outer.empty() ? 0 : strides[outer.back()];
    if (!outer.empty()) outer.pop_back();
    double* next = result.data;
    const auto load_run = [&](std::int64_t offset) {
      load(tensor, offset, stride, std::span(std::exchange(next, next + length), length));
    };
    box.for_each_offset(outer, strides, load_run, corner_of(box, step.axes, strides));
    return result;
  }
  AxisSet direct = input.axes;
  for (const int axis : step.along) direct &= ~only(axis);
  const std::int64_t corner = corner_of(box, direct, strides);
  return box.dense(loaded_at(box, tensor, places(step, input.axes, strides), corner), step.axes);
}

Array loaded_at(const Box& box, const Tensor& tensor, const Array& offsets, std::int64_t corner) {
  Array result = box.make(offsets.axes);
  const Array in_order = box.dense(offsets, offsets.axes);
  const double* at = in_order.data;
  for (std::int64_t first = 0, end = 1, size = box.size(offsets.axes); first < size;
       first = end++) {
    const double stride = end < size ? at[end] - at[first] : 0;
    while (end < size && at[end] - at[end - 1] == stride) ++end;
    load(tensor, corner + static_cast<std::int64_t>(at[first]), static_cast<std::int64_t>(stride),
         std::span(result.data + first, end - first));
  }
  return result;
}

void TileValues::compute_elementwise(int index) {
  const Step& step = program[index];
  if (step.node->is(Function::erring_as)) {
    value[index] = box.dense(value[step.operands[0]], step.axes);
    radius[index] = radius[step.operands[0]];
    return;
  }
  value[index] = box.make(step.axes);
  Runnable runs(box, step.axes);
  const Call call = runs.call(step, value, value[index]);
  engine::compute(call);
  if (!encloses_ || step.node->whole) return;
  const Array bound = box.make(step.axes);
  enclose(call, runs.of(radius, step.operands), bound.data);
  if (!is_all_zero(std::span(bound.data, call.count))) radius[index] = bound;
}

void TileValues::compute_sum(int index) {
  const Step& step = program[index];
  const int axis = step.along[0];
  const Array own = box.make(value[step.operands[0]].axes & ~only(axis));
  double* next = own.data;
  value[index] = box.along(value[step.operands[0]], axis, [&](std::span<const double> run) {
    const Bounded sum = enclosed_sum(run);
    *next++ = sum.radius;
    return sum.value;
  });
  if (!encloses_ || step.node->whole) return;
  // An infinite sum is certain unless a term is lost altogether.
  const Array bound = box.plus(own, box.total(radius[step.operands[0]], axis));
  radius[index] = box.map(value[index], bound, [](double sum, double r) {
    return std::isfinite(sum) || std::isinf(r) ? r : 0;
  });
}

void TileValues::compute_max(int index) {
  const Step& step = program[index];
  const int axis = step.along[0], operand = step.operands[0];
  value[index] = box.along(value[operand], axis, largest);
  if (encloses_)
    radius[index] = shift_of_max(box, value[operand], radius[operand], value[index], axis);
}

void TileValues::compute_order(int index) {
  const Step& step = program[index];
  const int axis = step.along[0];
  const Array runs = box.with_innermost(value[step.operands[0]], axis);
  Order layout = order_of(step.axes & ~only(axis));
  layout.push_back(axis);
  const Array places = box.make(layout);
  for (std::int64_t first = 0; first < box.size(step.axes); first += box.count[axis])
    write_order(std::span(runs.data + first, box.count[axis]), places.data + first);
  value[index] = box.dense(places, step.axes);
}

void TileValues::compute_dot(int index) {
  const Step& step = program[index];
  const int axis = step.along[0];
  const Array &x = value[step.operands[0]], &y = value[step.operands[1]];
  const bool in_fp32 = in_fp32_ && !step.node->whole;
  Array sums = box.dot(x, y, axis, in_fp32);
  const bool skips = step.node->skips_zero_weights && !is_finite(box, sums) && !is_finite(box, y);
  const Array read = skips ? finite_part(box, y) : y;
  if (skips) sums = box.plus(box.dot(x, read, axis, in_fp32), of_infinite_values(box, x, y, axis));
  value[index] = box.dense(sums, step.axes);
  if (!encloses_) return;

  const Array &x_radius = radius[step.operands[0]], &y_radius = radius[step.operands[1]];
  const Array x_size = box.magnitude(x), y_size = box.magnitude(y);
  const auto steps = static_cast<double>(box.count[axis]);
  const Array own =
      box.map(box.dot(x_size, box.magnitude(read), axis), quantum_of_products(box, x, read, axis),
              [&](double size, double quantum) {
                const Sum sum{.steps = steps, .magnitude = size, .quantum = quantum};
                return fp64_sum(0, sum, steps, true).radius;
              });
  const Array carried = box.plus(box.dot(x_radius, box.plus(y_size, y_radius), axis),
                                 box.dot(x_size, y_radius, axis));
  radius[index] =
      box.map(box.plus(own, carried), [](double r) { return r < infinity ? r : infinity; });
}

void TileValues::compute(int index) {
  const Step& step = program[index];
  switch (step.node->kind) {
    case Kind::pi:
      value[index] = scalar(std::numbers::pi);
      if (encloses_) radius[index] = scalar(with_roundings(std::numbers::pi, 1).radius);
      break;
    case Kind::position:
      value[index] = box.make(step.axes);
      std::iota(value[index].data, value[index].data + box.count[step.along[0]],
                static_cast<double>(box.first[step.along[0]]));
      break;
    case Kind::input: value[index] = loaded(step); break;
    case Kind::gather:
      if (program[step.operands[0]].node->kind == Kind::input) {
        value[index] = loaded(step);
      } else {
        value[index] = gathered(step, value[step.operands[0]]);
        radius[index] = gathered(step, radius[step.operands[0]]);
      }
      break;
    case Kind::elementwise: compute_elementwise(index); break;
    case Kind::sum: compute_sum(index); break;
    case Kind::max: compute_max(index); break;
    case Kind::order: compute_order(index); break;
    case Kind::dot: compute_dot(index); break;
    default: value[index] = scalar(step.node->number);
  }
  if (in_fp32_ && !step.node->whole && !step.node->constant)
    round_to_fp32(std::span(value[index].data, box.size(value[index].axes)));
}

Array shift_of_max(const Box& box, const Array& values, const Array& by, const Array& max,
                   int axis) {
  if (!by) return by;
  // An element counts by as much as it may overtake the largest, which counts in full.
  const Array behind = box.map(max, values, [](double most, double x) { return most - x; });
  const Array overtaking = box.map(by, behind, [](double r, double gap) {
    return r == infinity ? r : r > gap ? r - gap * (1 - 0x1p-50) : 0;
  });
  return box.along(overtaking, axis, largest_magnitude);
}

void write_order(std::span<const double> run, double* places) {
  std::iota(places, places + run.size(), 0.0);
  std::stable_sort(places, places + run.size(), [&](double i, double j) {
    const double x = run[static_cast<std::size_t>(i)], y = run[static_cast<std::size_t>(j)];
    return x > y || (std::isnan(x) && !std::isnan(y));
  });
}

Array finite_part(const Box& box, const Array& x) {
  return box.map(x, [](double value) { return std::abs(value) < infinity ? value : 0; });
}

Array quantum_of_products(const Box& box, const Array& x, const Array& y, int axis) {
  return box.times(box.along(x, axis, quantum_of), box.along(y, axis, quantum_of));
}

}  // namespace ulpwise::engine
