// Doubles laid out along some of a formula's axes, over a box: a range of each axis.
#pragma once

#include <array>
#include <functional>
#include <vector>

#include "oracle/numbers/matrix.hpp"

namespace ulpwise::engine {

// Of one stage. One more, the innermost, counts the lanes of sampled errors.
constexpr int axis_ids = 24, lane_axis = axis_ids;
using AxisSet = std::uint32_t;  // One bit for each id.
using PerAxis = std::array<std::int64_t, axis_ids + 1>;
using Order = std::vector<int>;  // Ids, outermost first.

constexpr AxisSet only(int axis) { return AxisSet{1} << axis; }
constexpr AxisSet without_last(AxisSet axes) { return axes & ~std::bit_floor(axes); }
Order order_of(AxisSet axes);
// Those axes, with one that comes last.
Order innermost(AxisSet axes, int last);
Order joined(std::initializer_list<AxisSet> groups);

// Copies share their memory. An array without any stands for zeros.
struct Array {
  AxisSet axes = 0;
  PerAxis strides{};
  double* data = nullptr;  // The element at the box's corner.
  std::shared_ptr<std::byte[]> memory;

  explicit operator bool() const { return data != nullptr; }
};

Array scalar(double value);
// The array from that place along the axis on.
Array advanced(Array array, int axis, std::int64_t by);

// An array's sizes, to the power of 1 or 2.
struct Powers {
  const Array& of;
  int power;
};

// What a run of numbers comes to. Its quantum is the largest power of two that divides them all.
enum class Fold { sum, magnitudes, squares, nonzeros, quantum };

// Is given a run of each array, their length, and how many places came before them.
using RunVisitor = std::function<void(const double* const*, std::int64_t, std::int64_t)>;

struct Box {
  PerAxis first{}, count{};
  // Along this axis, if there is one, the box has only these places, in place of a range.
  int picked_axis = -1;
  std::span<const std::int64_t> picks = {};

  // `part` counts from the box's own first place.
  Box slice(int axis, Range part) const;
  Box picking(int axis, std::span<const std::int64_t> places) const;
  // Its places along the axis, as the whole counts them.
  Array positions(int axis) const;
  // Where each of its elements lies, in something with these strides.
  Array offsets(AxisSet axes, const PerAxis& strides, std::int64_t corner = 0) const;
  std::int64_t size(AxisSet axes) const;
  // Row-major, with unspecified elements. A vectorised caller needs no copy of this or of dense().
  [[gnu::noinline]] Array make(const Order& order) const;
  Array make(AxisSet axes) const { return make(order_of(axes)); }
  Array zeros(AxisSet axes) const;
  // Row-major along those axes, which include the array's own. A copy only where it must be.
  [[gnu::noinline]] Array dense(const Array& array, const Order& order) const;
  Array dense(const Array& array, AxisSet axes) const { return dense(array, order_of(axes)); }
  // The part of an array over whole axes that lies in this box.
  Array part_of(Array whole) const;
  void copy(const Array& from, const Array& to) const;
  // Its axes as they lie in memory.
  [[gnu::noinline]] Order layout_of(const Array& array) const;
  // Visits the places along `order` in runs. An array that repeats along them is never written out.
  void for_each_run(const Order& order, std::span<const Array> arrays,
                    const RunVisitor& visit) const;

  // Visits the places along `order` in row-major order, as offsets by `strides`.
  template <typename Visit>
  void for_each_offset(std::span<const int> order, const PerAxis& strides, Visit&& visit,
                       std::int64_t offset = 0) const {
    if (order.empty()) return static_cast<void>(visit(offset));
    for (std::int64_t i = 0; i < count[order[0]]; ++i)
      for_each_offset(order.subspan(1), strides, visit, offset + i * strides[order[0]]);
  }

  // function(x, y) for each place along the axes of either.
  template <typename Function>
  Array map(const Array& x, const Array& y, Function function) const {
    Array result = make(x.axes | y.axes);
    const Array left = dense(x, result.axes), right = dense(y, result.axes);
    std::transform(left.data, left.data + size(result.axes), right.data, result.data, function);
    return result;
  }
  template <typename Function>
  Array map(const Array& x, Function function) const {
    return map(x, x, [&](double value, double) { return function(value); });
  }

  // function(run) for each run of x along `axis`.
  template <typename Function>
  Array along(const Array& x, int axis, Function function) const {
    Array result = make(x.axes & ~only(axis));
    const Array runs = with_innermost(x, axis);
    for (std::int64_t i = 0; i < size(result.axes); ++i)
      result.data[i] = function(std::span<const double>(runs.data + i * count[axis], count[axis]));
    return result;
  }
  Array with_innermost(const Array& x, int axis) const;
  // function(run, out) for each run of x along `axis`, which the result keeps.
  template <typename Function>
  Array scanned(const Array& x, int axis, Function function) const {
    if (!x) return x;
    const Array runs = with_innermost(x, axis), result = make(innermost(runs.axes, axis));
    for (std::int64_t first = 0; first < size(runs.axes); first += count[axis])
      function(std::span<const double>(runs.data + first, count[axis]), result.data + first);
    return dense(result, result.axes);
  }
  // For each place along `to`, function(run) of the x along `axis` whose index is that place. The
  // runs come in row-major order, with `to` innermost.
  Array by_index(const Array& x, const Array& index, int axis, int to,
                 const std::function<double(std::span<const double>)>& function) const;

  // These keep an array of zeros without memory, and let zero win a product.
  Array plus(const Array& x, const Array& y) const;
  Array times(const Array& x, const Array& y) const;
  Array magnitude(const Array& x) const;
  Array total(const Array& x, int axis) const;
  Array running_total(const Array& x, int axis) const;
  // As x lies, with no transposition.
  Array folded(const Array& x, int axis, Fold how) const;

  // Where x or y is not finite, so is the result.
  Array dot(const Array& x, const Array& y, int axis, bool in_fp32 = false) const;
  // Adds that to `sums`, which are empty or came from operands with the same axes. The extremes lie
  // as the sums do.
  void add_dot(const Array& x, const Array& y, int axis, Array& sums,
               Extremes<double> extremes = {}) const;
  // The same for weights that have no lanes, and lanes, which are read where they lie. The sums are
  // made by make_lane_sums(), and only the first segment of the axis replaces what they hold.
  Array make_lane_sums(AxisSet of_weights, AxisSet of_lanes, int axis) const;
  void add_lane_dot(const Array& weights, const Array& lanes, int axis, const Array& sums,
                    bool is_first) const;
  // The same for a lower bound on a multiple of the dot, at fp32's speed.
  void add_least_dot(const Powers& x, const Powers& y, double factor, int axis, Array& sums) const;
};

// A dot's axes: those of both operands, of the first alone, and of the second alone.
struct DotAxes {
  DotAxes(AxisSet x, AxisSet y, int axis)
      : summed(only(axis)),
        both(x & y & ~summed),
        down(x & ~y & ~summed),
        across(y & ~x & ~summed) {}
  Order of_sums() const { return joined({both, down, across}); }

  AxisSet summed, both, down, across;
};

// A dot's second operand as matrices. It stays as it lies, since transposing it would cost more
// than a product with few rows.
struct RightMatrices {
  RightMatrices(const Box& box, const Array& y, const DotAxes& axes);
  Panel<double> at(std::int64_t batch) const {
    return {values.data + batch * rows * columns, rows, columns};
  }
  Product form(bool adds) const;

  bool is_transposed;
  Array values;
  std::int64_t rows, columns;
};

double folded(std::span<const double> run, Fold how);
inline double total_of(std::span<const double> run) {
  return run.size() > 1 ? folded(run, Fold::sum) : run.empty() ? 0 : 0 + run[0];
}

}  // namespace ulpwise::engine
