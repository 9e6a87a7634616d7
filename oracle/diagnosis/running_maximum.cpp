#include "oracle/diagnosis/running_maximum.hpp"

#include <numeric>

#include "oracle/numbers/row_math.hpp"
#include "oracle/problem/shape.hpp"

namespace ulpwise::engine {

std::optional<int> axis_of_weights(const Specimen& specimen, int step) {
  const Program& program = specimen.program();
  const Step& at = program[step];
  const Step& source = at.node->is(Function::hold) ? program[at.operands[0]] : at;
  if (!source.node->is(Function::exp)) return std::nullopt;
  for (const int reader : specimen.readers(step)) {
    if (program[reader].node->kind == Kind::sum) return program[reader].along[0];
  }
  return std::nullopt;
}

namespace {

// Fills each tile with next(the previous tile's value, this tile's weights).
template <typename Next>
Array by_tile(const Box& box, const Array& weights, int axis, double tile, Next next) {
  const Array runs = box.with_innermost(weights, axis);
  Order order = order_of(weights.axes & ~only(axis));
  order.push_back(axis);
  Array result = box.make(order);
  const std::int64_t count = box.count[axis], length = std::llround(std::abs(tile));
  const std::int64_t tiles = ceil_div(count, length);
  for (std::int64_t start = 0; start < box.size(weights.axes); start += count) {
    double value = 0;
    for (std::int64_t turn = 0; turn < tiles; ++turn) {
      const Range range = Range::piece(tile > 0 ? turn : tiles - 1 - turn, length, count);
      value = next(value, std::span<const double>(runs.data + start + range.first, range.count));
      std::fill_n(result.data + start + range.first, range.count, value);
    }
  }
  return result;
}

}  // namespace

Array running_maximum(const Box& box, const Array& weights, int axis, double tile) {
  return by_tile(box, weights, axis, tile, [](double most, std::span<const double> run) {
    return std::max(most, largest(run));
  });
}

Array tile_maxima(const Box& box, const Array& weights, int axis, double tile) {
  return by_tile(box, weights, axis, tile,
                 [](double /*previous*/, std::span<const double> run) { return largest(run); });
}

Array lane_maxima(const Box& box, const Array& weights, int axis, double lanes) {
  Array result = tile_maxima(box, weights, axis, 1);
  const std::int64_t count = box.count[axis], step = std::llround(lanes);
  for (double* row = result.data; row < result.data + box.size(result.axes); row += count) {
    for (std::int64_t i = step; i < count; ++i) row[i % step] = std::max(row[i % step], row[i]);
    for (std::int64_t i = step; i < count; ++i) row[i] = row[i % step];
  }
  return result;
}

Array tile_totals(const Box& box, const Array& weights, int axis, double tile) {
  return by_tile(box, weights, axis, tile, [](double /*previous*/, std::span<const double> run) {
    return std::reduce(run.begin(), run.end());
  });
}

std::vector<double> tile_lengths(std::int64_t extent) {
  std::vector<double> lengths;
  for (const double length : {16, 32, 64, 128, 256, 512, 1024, -64, -128}) {
    if (std::abs(length) < static_cast<double>(extent)) lengths.push_back(length);
  }
  return lengths;
}

}  // namespace ulpwise::engine
