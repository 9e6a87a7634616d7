#include "oracle/diagnosis/tiled_sums.hpp"

#include <utility>

#include "device/vectorised.hpp"
#include "oracle/numbers/row_math.hpp"
#include "oracle/problem/shape.hpp"

namespace ulpwise::engine {
namespace {

using Run = std::span<const double>;

ULPWISE_VECTORISED void write_products(Run x, const double* y, double* products) {
#pragma omp simd
  for (std::size_t i = 0; i < x.size(); ++i) products[i] = influence(x[i], y[i]);
}

double sum_in_lanes(Run terms, std::size_t count, const Format& format) {
  std::vector<double> sums(count);
  for (std::size_t i = 0; i < terms.size(); ++i)
    sums[i % count] = format.round(sums[i % count] + terms[i]);
  return total_of(sums);
}

double with_part(double sum, Run part, Run weights, double& unit, Verb verb, const Format& format) {
  if (verb == Verb::accumulated) return format.round(sum + total_of(part));
  if (verb == Verb::partials) return sum + format.round(total_of(part));
  if (verb == Verb::atomics) return format.round(sum + format.round(total_of(part)));
  unit = verb == Verb::online  ? std::max(unit, largest(weights))
         : verb == Verb::means ? total_of(weights)
                               : binade(std::max(std::abs(sum), largest_magnitude(part))) * 0x1p-13;
  if (!(unit > 0)) return sum;
  if (verb == Verb::online) return format.round((sum + total_of(part)) / unit) * unit;
  if (verb == Verb::means) return sum + format.round(total_of(part) / unit) * unit;
  sum = std::trunc(sum / unit) * unit;
  for (const double term : part) sum += std::trunc(term / unit) * unit;
  return sum;
}

}  // namespace

Array over_tiles(const Box& box, const Term& term, const Array& weights, double length) {
  const std::int64_t count = box.count[term.axis], size = std::llround(std::abs(length));
  const std::int64_t tiles = ceil_div(count, size);
  return box.scanned(weights, term.axis, [&](Run run, double* out) {
    if (term.verb == Verb::lane_maximum) {
      for (std::int64_t i = 0; i < count; ++i)
        out[i % size] = i < size ? run[i] : std::max(out[i % size], run[i]);
      for (std::int64_t i = size; i < count; ++i) out[i] = out[i % size];
      return;
    }
    double most = 0;
    for (std::int64_t turn = 0; turn < tiles; ++turn) {
      const Range range = Range::piece(length > 0 ? turn : tiles - 1 - turn, size, count);
      const Run tile = run.subspan(range.first, range.count);
      most = std::max(term.verb == Verb::running_maximum ? most : 0, largest(tile));
      std::fill_n(out + range.first, range.count,
                  term.verb == Verb::tile_total ? total_of(tile) : most);
    }
  });
}

Array over_terms(const TileValues& values, int sum, const OfTerms& function) {
  const Step& step = values.program[sum];
  const Box& box = values.box;
  const int axis = step.along[0];
  const auto count = static_cast<std::size_t>(box.count[axis]);
  const Array x = box.with_innermost(values.value[step.operands[0]], axis);
  const Array y = box.with_innermost(
      step.operands.size() > 1 ? values.value[step.operands[1]] : scalar(1), axis);
  std::vector<std::int64_t> y_offsets;
  const Order order = order_of(step.axes);
  box.for_each_offset(order, y.strides, [&](std::int64_t offset) { y_offsets.push_back(offset); });
  Array result = box.make(order);
  std::vector<double> terms(count);
  std::size_t next = 0;
  box.for_each_offset(order, x.strides, [&](std::int64_t offset) {
    const Run factors(x.data + offset, count);
    write_products(factors, y.data + y_offsets[next], terms.data());
    result.data[next++] = function(terms, factors);
  });
  return result;
}

Array summed_in_parts(const TileValues& values, const Term& term, double length) {
  const auto size = static_cast<std::size_t>(length);
  const Format& format = format_of(term.type);
  return over_terms(values, term.step, [&](Run terms, Run weights) {
    if (term.verb == Verb::lanes) return sum_in_lanes(terms, size, format);
    double sum = 0, unit = 0;
    for (std::size_t i = 0; i < terms.size(); i += size) {
      const std::size_t count = std::min(size, terms.size() - i);
      sum = with_part(sum, terms.subspan(i, count), weights.subspan(i, count), unit, term.verb,
                      format);
    }
    return sum;
  });
}

// Masks are those of the last term.
Array past_the_end(const TileValues& values, const Term& term, std::int64_t count) {
  const Program& program = values.program;
  const int axis = program[term.step].along[0];
  const std::int64_t end = values.box.count[axis];
  Box box = values.box;
  box.count[axis] = count;
  TileValues beyond(program, box, Numbers::fp32);
  const auto read_on = [&](int step) {
    const Stored stored(program, step);
    const auto place = std::ranges::find(stored.axes, axis, Access::id);
    if (place == stored.axes.end()) throw BadInput("the axis is gathered");
    const std::size_t which = place - stored.axes.begin();
    const Expression later = stored.read(which, stored.indices[which] + static_cast<double>(end));
    return box.dense(evaluated(later, beyond, {}), program[step].axes);
  };
  const auto is_at_hand = [&](int step) { return static_cast<bool>(beyond.value[step]); };
  for (const int step : program.cone(term.step)) {
    Array value = values.value[step];
    if (!value) continue;
    const bool has_axis = (program[step].axes & only(axis)) != 0;
    if (step != term.step && (!has_axis || program[step].node->whole)) {
      if (has_axis) value.data += (end - 1) * std::exchange(value.strides[axis], 0);
      beyond.value[step] = value;
    } else if (program.reads(step)) {
      beyond.value[step] =
          term.verb == Verb::padding ? box.zeros(program[step].axes) : read_on(step);
    } else if (((program.used_up(step) & only(axis)) != 0 && step != term.step) ||
               !std::ranges::all_of(program[step].operands, is_at_hand)) {
      throw BadInput("the step needs the whole axis");
    } else {
      beyond.compute(step);
    }
  }
  return beyond.value[term.step];
}

}  // namespace ulpwise::engine
