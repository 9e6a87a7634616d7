// Doubles laid out along some of a formula's axes, over a box: a range of each axis.
#pragma once

#include <array>
#include <vector>

#include "oracle/numbers/matrix.hpp"

namespace ulpwise::engine {

// A gradient may sum an axis under a second name.
constexpr int axis_ids = 24;
using AxisSet = std::uint32_t;  // One bit for each id.
using PerAxis = std::array<std::int64_t, axis_ids>;
using Order = std::vector<int>;  // Ids, outermost first.

constexpr AxisSet only(int axis) { return AxisSet{1} << axis; }
Order order_of(AxisSet axes);

// Copies share their memory. An array without any stands for zeros.
struct Array {
  AxisSet axes = 0;
  PerAxis strides{};
  double* data = nullptr;  // The element at the box's corner.
  std::shared_ptr<std::byte[]> memory;

  explicit operator bool() const { return data != nullptr; }
};

Array scalar(double value);

struct Box {
  PerAxis first{}, count{};

  std::int64_t size(AxisSet axes) const;
  // Row-major, with unspecified elements.
  Array make(const Order& order) const;
  Array make(AxisSet axes) const { return make(order_of(axes)); }
  Array zeros(AxisSet axes) const;
  // Row-major along those axes, which include the array's own. A copy only where it must be.
  Array dense(const Array& array, const Order& order) const;
  Array dense(const Array& array, AxisSet axes) const { return dense(array, order_of(axes)); }
  // The part of an array over whole axes that lies in this box.
  Array part_of(Array whole) const;
  void copy(const Array& from, const Array& to) const;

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

  // These keep an array of zeros without memory, and let zero win a product.
  Array plus(const Array& x, const Array& y) const;
  Array times(const Array& x, const Array& y) const;
  Array magnitude(const Array& x) const;
  Array total(const Array& x, int axis) const;
  // Where x or y is not finite, so is the result.
  Array dot(const Array& x, const Array& y, int axis, bool in_fp32 = false) const;
};

}  // namespace ulpwise::engine
