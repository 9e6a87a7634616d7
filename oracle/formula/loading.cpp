// Inputs and gathers, over one tile.
#include "device/vectorised.hpp"
#include "oracle/formula/values.hpp"
#include "oracle/numbers/load.hpp"

namespace ulpwise::engine {
namespace {

constexpr std::int64_t shortest_read = 4;
constexpr std::int64_t widest_hull = 8;  // In elements read for each that is wanted.

ULPWISE_VECTORISED Range hull_of(std::span<const double> offsets) {
  double least = infinity, most = -infinity;
#pragma omp simd reduction(min : least) reduction(max : most)
  for (std::size_t i = 0; i < offsets.size(); ++i) {
    least = offsets[i] < least ? offsets[i] : least;
    most = offsets[i] > most ? offsets[i] : most;
  }
  return Range::between(static_cast<std::int64_t>(least), static_cast<std::int64_t>(most) + 1);
}

PerAxis strides_of_input(const Step& input) {
  PerAxis strides{};
  for (std::size_t i = 0; i < input.along.size(); ++i)
    strides[input.along[i]] = input.node->tensor->strides()[i];
  return strides;
}

// Of those axes, the one along which the tensor is best read in runs; or -1.
int axis_of_runs(const Box& box, AxisSet axes, const PerAxis& strides) {
  const auto cost = [&](int axis) {
    return std::pair(strides[axis] == 0, std::abs(strides[axis]));
  };
  int best = -1;
  for (const int axis : order_of(axes)) {
    if (axis != box.picked_axis && box.count[axis] >= shortest_read &&
        (best < 0 || cost(axis) <= cost(best)))
      best = axis;
  }
  return best;
}

// An index that picks among a few neighbours in the tensor, as a quantised block's does its scale.
// They are read once, and then spread along the index's axis.
struct Spread {
  int which = -1, axis = -1;
  Range read;
  std::vector<std::int32_t> picks;
};

// For the tensor's innermost axis, if it has such an index.
Spread spread_of(const TileValues& values, const Step& gather, const Step& input) {
  const int last = input.along.empty() ? -1 : input.along.back();
  const auto which = std::ranges::find(gather.along, last) - gather.along.begin();
  if (which == std::ssize(gather.along)) return {};
  const Array& index = values.value[gather.operands[which + 1]];
  AxisSet others = input.axes & ~only(last);
  for (std::ptrdiff_t i = 0; i < std::ssize(gather.along); ++i)
    others |= i == which ? 0 : values.value[gather.operands[i + 1]].axes;
  if (!std::has_single_bit(index.axes) || (index.axes & others) != 0) return {};
  const Array in_order = values.box.dense(index, index.axes);
  const std::span places(in_order.data, values.box.size(index.axes));
  const auto [least, most] = std::ranges::minmax(places);
  if (std::ssize(places) < shortest_read || !(most - least < static_cast<double>(places.size())))
    return {};
  Spread spread{static_cast<int>(which), std::countr_zero(index.axes),
                Range::between(values.program.checked_index(gather, which, least),
                               values.program.checked_index(gather, which, most) + 1)};
  for (const double place : places)
    spread.picks.push_back(static_cast<std::int32_t>(place - least));
  return spread;
}

}  // namespace

// What a gather's indices add to an offset in something with these strides.
Array TileValues::offsets_of(const Step& gather, const PerAxis& strides, int left_out) const {
  Array offsets = scalar(0);
  for (int i = 0; i < std::ssize(gather.along); ++i) {
    if (i == left_out) continue;
    offsets = box.plus(offsets, box.map(value[gather.operands[i + 1]], [&](double index) {
      return static_cast<double>(program.checked_index(gather, i, index) *
                                 strides[gather.along[i]]);
    }));
  }
  return offsets;
}

Array TileValues::gathered(const Step& gather, const Array& array) const {
  if (!array) return array;
  if (array.strides[lane_axis] > 1) return gathered(gather, box.dense(array, array.axes));
  const AxisSet axes = array.axes & ~only(lane_axis);
  Array& offsets = picked_offsets_[{&gather, axes, array.strides}];
  if (!offsets) {
    AxisSet direct = axes;
    for (const int axis : gather.along) direct &= ~only(axis);
    offsets = box.offsets(direct, array.strides);
    double corner = 0;  // Of a window.
    for (const int axis : gather.along)
      corner += static_cast<double>(box.first[axis] * array.strides[axis]);
    if (direct != axes)
      offsets = box.plus(offsets_of(gather, array.strides), box.plus(offsets, scalar(-corner)));
  }
  Array result = box.make(offsets.axes | (array.axes & only(lane_axis)));
  const std::int64_t lanes = box.size(array.axes & only(lane_axis));
  for (std::int64_t i = 0, count = box.size(offsets.axes); i < count; ++i) {
    const double* from = array.data + static_cast<std::int64_t>(offsets.data[i]);
    if (lanes == 1) {
      result.data[i] = *from;
    } else {
      std::copy_n(from, lanes, result.data + i * lanes);
    }
  }
  return result;
}

// An input, or a gather from one, laid out as its tensor is.
Array TileValues::loaded(const Step& step) const {
  if (box.size(step.axes) == 0) return box.make(step.axes);
  const bool gathers = step.node->kind == Kind::gather;
  const Step& input = gathers ? program[step.operands[0]] : step;
  const Tensor& tensor = *input.node->tensor;
  const PerAxis strides = strides_of_input(input);
  const Spread spread = gathers ? spread_of(*this, step, input) : Spread{};
  Array offsets = gathers ? offsets_of(step, strides, spread.which) : scalar(0);
  AxisSet direct = input.axes;
  for (std::size_t i = 0; gathers && i < step.along.size(); ++i) direct &= ~only(step.along[i]);
  const int along =
      spread.axis >= 0 ? spread.axis : axis_of_runs(box, direct & ~offsets.axes, strides);
  std::int64_t corner = 0;
  for (const int axis : order_of(direct)) {
    if (axis == along || box.count[axis] == 1) {
      corner += box.first[axis] * strides[axis];
    } else {
      offsets = box.plus(
          offsets, box.times(box.positions(axis), scalar(static_cast<double>(strides[axis]))));
    }
  }
  if (along < 0) return loaded_at(box, tensor, box.dense(offsets, step.axes), corner);

  offsets = box.dense(offsets, step.axes & ~only(along));
  Array result = box.make(innermost(step.axes, along));
  const std::int64_t runs = box.size(offsets.axes), length = box.count[along];
  const auto start = [&](std::int64_t run) {
    return corner + static_cast<std::int64_t>(offsets.data[run]);
  };
  std::vector<double> read(spread.read.count);
  for (std::int64_t run = 0; run < runs; ++run) {
    double* out = result.data + run * length;
    if (run > 0 && start(run) == start(run - 1)) {
      std::copy_n(out - length, length, out);
    } else if (spread.axis >= 0) {
      const std::int64_t stride = strides[input.along.back()];
      load(tensor, start(run) + spread.read.first * stride, stride, read);
      std::ranges::transform(spread.picks, out, [&](std::int32_t pick) { return read[pick]; });
    } else {
      if (run + runs_ahead < runs && length <= longest_prefetched)
        prefetch(tensor, start(run + runs_ahead), strides[along], length);
      load(tensor, start(run), strides[along], std::span(out, length));
    }
  }
  return result;
}

Array loaded_at(const Box& box, const Tensor& tensor, const Array& offsets, std::int64_t corner) {
  Array result = box.make(offsets.axes);
  const Array in_order = box.dense(offsets, offsets.axes);
  const double* at = in_order.data;
  const std::int64_t size = box.size(offsets.axes);
  if (size == 0) return result;
  // A convolution's windows lie close together in short runs, so all that they span is read once.
  const Range span = hull_of(std::span(at, size));
  if (span.count <= widest_hull * size && tensor.is_row_major() && !tensor.is_on_gpu()) {
    Matrix read;
    read.resize(1, span.count);
    load(tensor, corner + span.first, 1, read.values());
    for (std::int64_t i = 0; i < size; ++i)
      result.data[i] = read(0, static_cast<std::int64_t>(at[i]) - span.first);
    return result;
  }
  for (std::int64_t first = 0, end = 1; first < size; first = end++) {
    const double stride = end < size ? at[end] - at[first] : 0;
    while (end < size && at[end] - at[end - 1] == stride) ++end;
    load(tensor, corner + static_cast<std::int64_t>(at[first]), static_cast<std::int64_t>(stride),
         std::span(result.data + first, end - first));
  }
  return result;
}

}  // namespace ulpwise::engine
