#include "oracle/formula/dots.hpp"

#include "device/vectorised.hpp"
#include "oracle/budget/sum.hpp"
#include "oracle/formula/masks.hpp"
#include "oracle/numbers/row_math.hpp"
#include "oracle/parallel.hpp"

namespace ulpwise::engine {
namespace {

ULPWISE_VECTORISED Array aligned_sizes(const Box& box, const Array& x, double floor) {
  return each_finite(box, x, [=](double value) { return aligned_size(value, floor); });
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

// A softmax's weight is not zero, however far fp64 lets it underflow, unless it is masked or
// dropped.
Array true_weights(TileValues& part, int dot) {
  const SoftmaxMean* softmax = part.program.softmax_of(dot);
  if (softmax == nullptr) return part.of(part.program[dot].operands[0]);
  return part.box.map(
      part.of(softmax->exponent), softmax->keep < 0 ? scalar(1) : part.of(softmax->keep),
      [](double exponent, double keep) { return exponent > -infinity && keep != 0 ? 1. : 0.; });
}

// Infinite where a factor of doubtful sign meets one that is not finite.
Array doubt_of_infinities(const Box& box, const Array& x, const Array& radius, const Array& other,
                          int axis) {
  const Array meetings = box.dot(
      box.map(x, radius,
              [](double value, double r) { return r > 0 && r >= std::abs(value) ? 1. : 0.; }),
      box.map(other, [](double value) { return std::isfinite(value) ? 0. : 1.; }), axis);
  return box.map(meetings, [](double count) { return count > 0 ? infinity : 0; });
}

ULPWISE_VECTORISED void add_segment_sizes(std::span<const double> sizes, double* magnitudes,
                                          double* widest) {
#pragma omp simd
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    magnitudes[i] += sizes[i];
    widest[i] = sizes[i] > widest[i] ? sizes[i] : widest[i];
  }
}

Array zeros_in(const Box& box, const Order& order) { return box.dense(Array{}, order); }

bool is_streamed(const TileValues& values, int operand) {
  return values.program[operand].is_exact && !values.value[operand] && values.computes(operand);
}

// An axis of the result along which an operand that is streamed is too long to stay in cache, and
// the length of a slice of it; or -1.
std::pair<int, std::int64_t> slices_of(const TileValues& values, const Step& dot) {
  const Box& box = values.box;
  const std::int64_t depth = std::min(box.count[dot.along[0]], longest_segment);
  for (const int operand : dot.operands) {
    const AxisSet axes = values.program[operand].axes & dot.axes;
    for (const int axis : order_of(is_streamed(values, operand) ? axes : 0)) {
      const std::int64_t beside = std::max<std::int64_t>(box.size(axes & ~only(axis)), 1);
      const std::int64_t length =
          std::max(streamed_elements / std::max<std::int64_t>(beside * depth, 1),
                   ceil_div(longest_segment / 2, beside));
      if (box.count[axis] > 4 * length) return {axis, length};
    }
  }
  return {-1, 0};
}

void compute_in_slices(TileValues& values, int index, int axis, std::int64_t length) {
  struct Made {
    Box box;
    std::int64_t first;
    Array value, radius;
    DotSizes sizes;
  };
  const std::int64_t extent = values.box.count[axis];
  for (const int operand : values.program[index].operands)
    TileValues(values, axis, {0, length}, false).have_whole_compute(operand);
  std::vector<Made> slices(ceil_div(extent, length));
  parallel_for(std::ssize(slices), [&](std::int64_t i) {
    TileValues slice(values, axis, Range::piece(i, length, extent), false);
    slice.compute(index);
    slices[i] = {slice.box, i * length, slice.value[index], slice.radius[index],
                 slice.sizes[index]};
  });
  for (const Made& slice : slices) {
    const auto store = [&](const Array& part, Array& whole) {
      if (!part) return;
      if (!whole) whole = values.box.zeros(values.program[index].axes);
      slice.box.copy(part, advanced(whole, axis, slice.first));
    };
    store(slice.value, values.value[index]);
    store(slice.radius, values.radius[index]);
    for (const auto size : {&DotSizes::magnitude, &DotSizes::widest_segment, &DotSizes::swing,
                            &DotSizes::quantum, &DotSizes::terms})
      store(slice.sizes.*size, values.sizes[index].*size);
  }
}

}  // namespace

bool is_finite(const Box& box, const Array& array) {
  const Array all = box.dense(array, box.layout_of(array));
  return std::isfinite(total_of(std::span(all.data, box.size(all.axes))));
}

RunningDot::RunningDot(TileValues& whole, int step)
    : whole_(whole),
      index_(step),
      step_(whole.program[step]),
      axis_(step_.along[0]),
      swaps_(whole.cut_axis() >= 0 &&
             (whole.program[step_.operands[1]].axes & only(whole.cut_axis())) == 0),
      is_inexact_(whole.program.softmax_of(step) != nullptr || step_.gives_scores) {}

void RunningDot::add_product(const Box& box, const Pair& factors, Array& sums,
                             Extremes<double> extremes) const {
  Pair full = factors;
  for (int side = 0; side < 2; ++side) full[side].axes |= whole_.program[step_.operands[side]].axes;
  const Array &x = full[swaps_ ? 1 : 0], &y = full[swaps_ ? 0 : 1];
  if (whole_.numbers != Numbers::fp32 || step_.node->whole)
    return box.add_dot(x, y, axis_, sums, extremes);
  sums = box.plus(sums, box.dot(x, y, axis_, true));
}

bool RunningDot::add(TileValues& part) {
  const Box& box = part.box;
  Pair operands{part.of(step_.operands[0]), part.of(step_.operands[1])};
  const Pair radii{part.radius[step_.operands[0]], part.radius[step_.operands[1]]};
  for (int side = 0; side < 2; ++side) {
    if (radii[side] && !is_finite(box, operands[1 - side]))
      carried_ = box.plus(carried_, doubt_of_infinities(box, operands[side], radii[side],
                                                        operands[1 - side], axis_));
  }
  if (step_.node->skips_zero_weights && !is_finite(box, operands[1])) {
    of_infinities_ = box.plus(
        of_infinities_, of_infinite_values(box, true_weights(part, index_), operands[1], axis_));
    operands[1] = finite_part(box, operands[1]);
  }
  if (step_.node->skips_zero_weights && segments_ > 0 && !radii[0] &&
      truth_of(box, operands[0]) == Truth::never)
    return false;
  const bool is_measured = whole_.measures != Measures::none && !step_.node->whole;
  // Beside a coarse rounding of the terms, the sum's own errors add little to a floor.
  const bool has_swing = whole_.measures == Measures::for_budgets
                             ? step_.node->in_parts
                             : !whole_.program[step_.operands[0]].follows_coarse;
  if (is_measured && has_swing && segments_ == 0 && &part != &whole_) {
    const AxisSet x = whole_.program[step_.operands[swaps_ ? 1 : 0]].axes;
    const Order order =
        DotAxes(x, whole_.program[step_.operands[swaps_ ? 0 : 1]].axes, axis_).of_sums();
    lowest_ = zeros_in(box, order);
    highest_ = zeros_in(box, order);
  }
  add_product(box, operands, sums_, {lowest_.data, highest_.data});
  if (is_measured && step_.node->skips_zero_weights)
    sizes_.terms = box.plus(sizes_.terms, box.folded(operands[0], axis_, Fold::nonzeros));
  if (is_measured || whole_.has_radii()) add_sizes(box, operands, radii);
  longest_ = std::max(longest_, box.count[axis_]);
  ++segments_;
  return true;
}

void RunningDot::add_sizes(const Box& box, const Pair& operands, const Pair& radii) {
  const bool is_thorough =
      whole_.numbers == Numbers::fp64_with_radii || whole_.measures == Measures::for_budgets;
  for (int side = 0; side < 2; ++side) {
    if ((whole_.measures == Measures::for_budgets && (radii[0] || radii[1])) ||
        (whole_.measures != Measures::none && is_inexact_)) {
      quanta_[side] = scalar(0);
    } else if (is_thorough || (segments_ == 0 && whole_.cut_axis() < 0)) {
      const Array own = box.folded(operands[side], axis_, Fold::quantum);
      quanta_[side] = segments_ == 0 ? own : box.map(quanta_[side], own, [](double x, double y) {
        return std::min(x, y);
      });
    }
    if (whole_.numbers != Numbers::fp64_with_rough_radii) continue;
    squares_[side] = box.plus(squares_[side], box.folded(operands[side], axis_, Fold::squares));
    squared_radii_[side] =
        box.plus(squared_radii_[side], box.folded(radii[side], axis_, Fold::squares));
  }
  if (!is_thorough) return;

  const Arithmetic arithmetic = whole_.program.arithmetic_of_dot(step_);
  Pair sizes;
  for (int side = 0; side < 2; ++side) {
    // A matrix unit aligns a subnormal by its exponent field, as if it were the smallest normal.
    const double floor =
        arithmetic.truncation_loss > 0 ? smallest_normal_of(*step_.node->operands[side]) : 0;
    sizes[side] = aligned_sizes(box, operands[side], floor);
  }
  Array of_segment;
  add_product(box, sizes, of_segment);
  if (segments_ == 0) {
    sizes_.magnitude = sizes_.widest_segment = of_segment;
  } else {
    const std::int64_t count = box.size(step_.axes);
    if (segments_ == 1) sizes_.widest_segment = aligned_sizes(box, sizes_.magnitude, 0);
    add_segment_sizes(std::span(of_segment.data, count), sizes_.magnitude.data,
                      sizes_.widest_segment.data);
  }
  if (segments_ == 0 && whole_.measures == Measures::for_budgets &&
      arithmetic.compute.bits() < 64) {
    const auto all_of = [&](const Array& x) { return std::span(x.data, box.size(x.axes)); };
    const double quantum = largest(all_of(quanta_[0])) * largest(all_of(quanta_[1]));
    is_inexact_ = std::ranges::all_of(all_of(of_segment),
                                      [&](double size) { return size * arithmetic.u() > quantum; });
  }
  carried_ = box.plus(carried_, box.dot(sizes[0], radii[1], axis_));
  if (radii[0])
    carried_ = box.plus(carried_, box.dot(radii[0], box.plus(sizes[1], radii[1]), axis_));
}

// A product may add a segment to the sum in two parts.
Array RunningDot::own_radius() const {
  const Box& box = whole_.box;
  const auto steps = static_cast<double>(box.count[axis_]);
  const double roundings = std::min(steps, static_cast<double>(longest_ + 2 * segments_));
  if (whole_.numbers == Numbers::fp64_with_radii) {
    return box.map(sizes_.magnitude, sizes_.quantum, [&](double size, double quantum) {
      // Beside a budget, what fp64 loses to underflow is nothing.
      if (size == 0 && whole_.measures == Measures::for_budgets &&
          whole_.program.arithmetic().compute.bits() < 64)
        return 0.0;
      return fp64_sum(0, {.steps = steps, .magnitude = size, .quantum = quantum}, roundings).radius;
    });
  }
  // By Cauchy and Schwarz. The constant covers the squares that underflowed.
  const auto norm = [&](const Array& squares) {
    return squares ? box.map(squares, [](double sum) { return std::sqrt(sum + 1e-280); }) : squares;
  };
  const Pair norms{norm(squares_[0]), norm(squares_[1])},
      moves{norm(squared_radii_[0]), norm(squared_radii_[1])};
  const Array of_first =
      box.plus(box.times(norms[0], scalar(1.01 * roundings * fp64_roundoff)), moves[0]);
  return box.plus(box.times(of_first, norms[1]), box.times(box.plus(norms[0], moves[0]), moves[1]));
}

void RunningDot::finish() {
  const Box& box = whole_.box;
  const Array value = whole_.value[index_] =
      whole_.as_step(index_, box.plus(sums_, of_infinities_));
  const bool has_quanta = quanta_[0] && (whole_.numbers == Numbers::fp64_with_radii ||
                                         whole_.measures != Measures::none);
  if (has_quanta) sizes_.quantum = box.times(quanta_[0], quanta_[1]);
  if (lowest_) sizes_.swing = box.plus(highest_, box.magnitude(lowest_));
  if (whole_.has_radii()) {
    const Order order = box.layout_of(value);
    const Array radius = whole_.radius[index_] = box.make(order);
    // A sum that is not finite is certain unless it overflowed.
    box.for_each_run(
        order, std::array{value, box.plus(own_radius(), carried_)},
        [&](const double* const* runs, std::int64_t count, std::int64_t done) {
          for (std::int64_t i = 0; i < count; ++i)
            radius.data[done + i] =
                runs[1][i] < infinity ? std::abs(runs[0][i]) < infinity ? runs[1][i] : 0 : infinity;
        });
  }
  if (whole_.measures != Measures::none) whole_.sizes[index_] = std::move(sizes_);
}

std::int64_t segment_of(const Step& dot, std::int64_t terms) {
  return dot.node->in_parts ? segment_length(terms) : longest_segment;
}

void compute_dot(TileValues& values, int index) {
  const Step& step = values.program[index];
  values.value[index] = values.radius[index] = {};
  if (const auto [axis, length] = slices_of(values, step); axis >= 0)
    return compute_in_slices(values, index, axis, length);
  const int axis = step.along[0];
  const std::int64_t terms = values.box.count[axis];
  const bool follows_sums = step.node->in_parts && values.measures != Measures::none;
  const bool streams =
      is_streamed(values, step.operands[0]) || is_streamed(values, step.operands[1]);
  const std::int64_t length = follows_sums ? segment_of(step, terms)
                              : streams    ? longest_segment
                                           : terms;
  RunningDot dot(values, index);
  if (terms <= length) dot.add(values);
  for (std::int64_t first = 0; terms > length && first < terms; first += length) {
    TileValues part(values, axis, Range{first, length}.within({0, terms}), false);
    dot.add(part);
  }
  dot.finish();
}

}  // namespace ulpwise::engine
