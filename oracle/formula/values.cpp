#include "oracle/formula/values.hpp"

#include <numbers>
#include <numeric>
#include <utility>

#include "device/vectorised.hpp"
#include "oracle/budget/sum.hpp"
#include "oracle/formula/dots.hpp"
#include "oracle/formula/masks.hpp"
#include "oracle/numbers/row_math.hpp"
#include "oracle/problem/shape.hpp"

namespace ulpwise::engine {
namespace {

// In pieces, so that no term passes through many roundings.
ULPWISE_VECTORISED Bounded enclosed_sum(std::span<const double> run, double quantum) {
  constexpr std::int64_t piece = 1024;
  const std::int64_t count = std::ssize(run);
  Sum sum{.steps = static_cast<double>(count), .quantum = quantum};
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
  if (not_finite != 0 || sum.magnitude == 0) return {not_finite};
  return fp64_sum(total, sum, static_cast<double>(std::min(count, piece + count / piece + 1)));
}

ULPWISE_VECTORISED void round_to_fp32(std::span<double> run) {
#pragma omp simd
  for (std::size_t i = 0; i < run.size(); ++i) run[i] = static_cast<float>(run[i]);
}

ULPWISE_VECTORISED void write_finite(std::span<const double> run, double* out) {
#pragma omp simd
  for (std::size_t i = 0; i < run.size(); ++i) out[i] = std::abs(run[i]) < infinity ? run[i] : 0;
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

ElementwiseCall Runnable::call(const Step& step, const std::vector<Array>& values,
                               const Array& result) {
  return {step.node->function, step.node->type, box_.size(axes_), of(values, step.operands),
          of(result)};
}

TileValues::TileValues(const Program& program, const Box& box, Numbers numbers, Measures measures)
    : program(program),
      box(box),
      numbers(numbers),
      measures(measures),
      value(program.size()),
      radius(program.size()) {}

TileValues::TileValues(TileValues& whole, int axis, Range part, bool computes_all)
    : TileValues(whole.program, whole.box.slice(axis, part), whole.numbers, whole.measures) {
  whole_ = &whole;
  axis_ = axis;
  part_ = part;
  computes_all_ = computes_all;
}

bool TileValues::computes(int step) const {
  return whole_ == nullptr || (!whole_->value[step] &&
                               (program[step].axes & ~program.used_up(step) & only(axis_)) != 0 &&
                               (computes_all_ || program[step].is_exact));
}

void TileValues::have_whole_compute(int step) const {
  if (!computes(step)) return static_cast<void>(whole_->of(step));
  for (const int operand : program.read_by(step)) have_whole_compute(operand);
}

int TileValues::side_taken(int step) const {
  const auto found = sides_taken_.find(step);
  return found == sides_taken_.end() ? 0 : found->second;
}

Array TileValues::as_step(int step, Array array) const {
  if (whole_ == nullptr) return box.dense(array, program[step].axes);
  array.axes |= program[step].axes;
  return array;
}

int TileValues::settled_side(int where) {
  const int condition = program[where].operands[0];
  Truth truth = whole_ != nullptr && program[condition].is_exact
                    ? truth_over(*whole_, condition, axis_, part_)
                    : Truth::unknown;
  if (truth == Truth::unknown) truth = truth_of(box, of(condition));
  return truth == Truth::unknown || radius[condition] ? 0 : truth == Truth::always ? 1 : 2;
}

const Array& TileValues::of(int step) {
  if (value[step]) return value[step];
  if (!computes(step)) {
    value[step] = advanced(whole_->of(step), axis_, part_.first);
    radius[step] = advanced(whole_->radius[step], axis_, part_.first);
  } else if (const int side = program[step].node->is(Function::where) ? settled_side(step) : 0) {
    const int taken = program[step].operands[sides_taken_[step] = side];
    value[step] = as_step(step, of(taken));
    radius[step] = radius[taken];
  } else {
    compute(step);
  }
  return value[step];
}

Array TileValues::by_runs(const Step& sum, const Array& terms,
                          const std::function<double(std::span<const double>)>& function) const {
  if (sum.node->kind == Kind::sum) return box.along(terms, sum.along[0], function);
  return box.by_index(terms, value[sum.operands[1]], sum.along[0], sum.along[1], function);
}

Order TileValues::run_order(const Step& sum) {
  return sum.node->kind == Kind::sum ? order_of(sum.axes) : innermost(sum.axes, sum.along[1]);
}

Array TileValues::summed(const Step& sum, const Array& terms) const {
  if (sum.node->kind == Kind::scan) return box.running_total(terms, sum.along[0]);
  return sum.node->kind == Kind::sum ? box.total(terms, sum.along[0])
                                     : by_runs(sum, terms, total_of);
}

// A softmax is the same whatever is taken from all its scores, so that may as well be the largest's
// true value. Its exponent is then exactly zero, and the others' radii already allow for that.
Array TileValues::radius_entering(int index, int operand) const {
  const SoftmaxMean* softmax = program.softmax_of(index);
  if (softmax == nullptr || index != softmax->exponential || numbers != Numbers::fp64_with_radii ||
      !radius[operand])
    return radius[operand];
  const Array others = box.scanned(value[operand], softmax->axis, [](auto run, double* marks) {
    std::fill_n(marks, run.size(), 1);
    if (const auto top = std::ranges::find(run, 0); top != run.end()) marks[top - run.begin()] = 0;
  });
  return box.times(radius[operand], others);
}

void TileValues::compute_elementwise(int index) {
  const Step& step = program[index];
  std::array<Array, 6> arrays;  // The operands, and their radii.
  const std::size_t count = step.operands.size();
  Order order = axis_ >= 0 && (step.axes & only(axis_)) != 0 ? innermost(step.axes, axis_)
                                                             : order_of(step.axes);
  for (std::size_t i = count; i-- > 0;) {
    arrays[i] = value[step.operands[i]];
    const auto varies = [&](int axis) {
      return box.count[axis] == 1 || arrays[i].strides[axis] != 0;
    };
    if (whole_ != nullptr && arrays[i].axes == step.axes && std::ranges::all_of(order, varies))
      order = box.layout_of(arrays[i]);
  }
  // What a kernel in fp32 computes exactly, fp64 does too.
  const bool is_held_exactly =
      step.is_exact && measures != Measures::none && program.arithmetic().compute.bits() < 64;
  const bool encloses = has_radii() && !step.node->whole && !is_held_exactly;
  for (std::size_t i = 0; i < count && encloses; ++i)
    arrays[count + i] = radius_entering(index, step.operands[i]);
  const Array result = value[index] = box.make(order), bound = encloses ? box.make(order) : Array{};
  bool is_exact = true;
  const auto operands = [&](const double* const* runs) {
    return Runs{runs[0], runs[count > 1 ? 1 : 0], runs[count > 2 ? 2 : 0]};
  };
  box.for_each_run(order, std::span(arrays).first(encloses ? 2 * count : count),
                   [&](const double* const* runs, std::int64_t length, std::int64_t done) {
                     const ElementwiseCall call{step.node->function, step.node->type, length,
                                                operands(runs), result.data + done};
                     engine::compute(call);
                     if (!encloses) return;
                     enclose(call, operands(runs + count), bound.data + done);
                     is_exact = is_exact &&
                                folded(std::span(bound.data + done, length), Fold::nonzeros) == 0;
                   });
  radius[index] = is_exact ? Array{} : bound;
}

void TileValues::compute_sum(int index) {
  const Step& step = program[index];
  const Array& terms = value[step.operands[0]];
  if (!has_radii() || step.node->whole) {
    value[index] = summed(step, terms);
    return;
  }
  const Array own = box.make(run_order(step));
  const bool may_be_exact = !radius[step.operands[0]];
  const Array quanta = box.dense(
      may_be_exact ? box.folded(terms, step.along[0], Fold::quantum) : Array{}, run_order(step));
  std::int64_t next = 0;
  value[index] = by_runs(step, terms, [&](std::span<const double> run) {
    const Bounded sum = enclosed_sum(run, quanta.data[next]);
    own.data[next++] = sum.radius;
    return sum.value;
  });
  // An infinite sum is certain unless a term is lost altogether.
  const Array bound = box.plus(own, summed(step, radius[step.operands[0]]));
  radius[index] = box.map(value[index], bound, [](double sum, double r) {
    return std::isfinite(sum) || std::isinf(r) ? r : 0;
  });
}

void TileValues::compute_max(int index) {
  const Step& step = program[index];
  const int axis = step.along[0], operand = step.operands[0];
  value[index] = box.along(value[operand], axis, [&](std::span<const double> run) {
    const auto is_nan = [](double x) { return std::isnan(x); };
    return keeps_nan(*step.node) && std::ranges::count_if(run, is_nan) > 0 ? not_a_number
                                                                           : largest(run);
  });
  if (numbers == Numbers::fp64_with_radii) {
    radius[index] = shift_of_max(box, value[operand], radius[operand], value[index], axis);
  } else if (has_radii() && radius[operand]) {
    radius[index] = box.along(radius[operand], axis, largest_magnitude);
  }
}

void TileValues::compute(int index) {
  const Step& step = program[index];
  if (step.node->kind != Kind::dot) {
    for (const int operand : program.read_by(index)) of(operand);
  }
  if (passes_value_on(*step.node)) {
    value[index] = as_step(index, value[step.operands[0]]);
    radius[index] = radius[step.operands[0]];
    return;
  }
  switch (step.node->kind) {
    case Kind::pi:
      value[index] = scalar(std::numbers::pi);
      if (has_radii()) radius[index] = scalar(with_roundings(std::numbers::pi, 1).radius);
      break;
    case Kind::position: value[index] = box.positions(step.along[0]); break;
    case Kind::input:
    case Kind::gather:
      if (program.reads(index)) {
        value[index] = as_step(index, loaded(step));
      } else {
        value[index] = gathered(step, value[step.operands[0]]);
        radius[index] = gathered(step, radius[step.operands[0]]);
        return;
      }
      break;
    case Kind::elementwise: compute_elementwise(index); break;
    case Kind::stored: value[index] = box.part_of(program.viewed(index).value); return;
    case Kind::sum:
    case Kind::scatter: compute_sum(index); break;
    case Kind::scan: compute_scan(index); break;
    case Kind::max: compute_max(index); break;
    case Kind::order:
      value[index] = box.scanned(value[step.operands[0]], step.along[0], write_order);
      break;
    case Kind::dot: compute_dot(*this, index); break;
    default: value[index] = scalar(step.node->number);
  }
  if (numbers == Numbers::fp32 && !step.node->whole && !step.node->constant)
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
  // Keys that order as integers, the largest number's least.
  std::vector<std::pair<std::int64_t, std::int64_t>> keyed(run.size());
  for (std::int64_t i = 0; i < std::ssize(run); ++i) {
    const auto size = std::bit_cast<std::int64_t>(std::abs(run[i]));
    const std::int64_t first = std::numeric_limits<std::int64_t>::min();
    keyed[i] = {std::isnan(run[i]) ? first : run[i] > 0 ? -size : size, i};
  }
  std::ranges::sort(keyed);
  std::ranges::transform(keyed, places, [](auto each) { return static_cast<double>(each.second); });
}

Array finite_part(const Box& box, const Array& x) {
  const Order order = box.layout_of(x);
  Array finite = box.make(order);
  write_finite(std::span(box.dense(x, order).data, box.size(x.axes)), finite.data);
  return finite;
}

}  // namespace ulpwise::engine
