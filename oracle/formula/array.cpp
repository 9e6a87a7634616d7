#include "oracle/formula/array.hpp"

#include "oracle/formula/functions.hpp"
#include "oracle/vectorised.hpp"

namespace ulpwise::engine {
namespace {

enum class Combine { plus, times, magnitude };

// A step of 0 repeats one number.
struct Stepped {
  const double* data;
  std::int64_t step;
};

ULPWISE_VECTORISED void combine_run(Combine how, const double* x, Stepped y,
                                    std::span<double> out) {
  const auto fill = [&](auto function) {
    if (y.step == 0) {
      const double same = *y.data;
#pragma omp simd
      for (std::size_t i = 0; i < out.size(); ++i) out[i] = function(x[i], same);
    } else {
#pragma omp simd
      for (std::size_t i = 0; i < out.size(); ++i) out[i] = function(x[i], y.data[i]);
    }
  };
  if (how == Combine::plus) return fill(std::plus());
  if (how == Combine::times) return fill([](double a, double b) { return influence(a, b); });
  fill([](double a, double) { return std::abs(a); });
}

ULPWISE_VECTORISED void copy_run(Stepped from, std::span<double> out) {
  if (from.step == 1) return static_cast<void>(std::copy_n(from.data, out.size(), out.data()));
  const double same = *from.data;
#pragma omp simd
  for (std::size_t i = 0; i < out.size(); ++i) out[i] = same;
}

// Column j of `out` is the run at j steps. In squares, so that each cache line is fetched once.
void transpose(Stepped from, Panel<double> out) {
  constexpr std::int64_t side = cache_line / sizeof(double);
  for (std::int64_t top = 0; top < out.rows; top += side) {
    for (std::int64_t left = 0; left < out.columns; left += side) {
      for (std::int64_t i = top; i < std::min(top + side, out.rows); ++i) {
        for (std::int64_t j = left; j < std::min(left + side, out.columns); ++j)
          out.data[i * out.columns + j] = from.data[j * from.step + i];
      }
    }
  }
}

ULPWISE_VECTORISED double total_of(std::span<const double> run) {
  double sum = 0;
#pragma omp simd reduction(+ : sum) simdlen(16)
  for (std::size_t i = 0; i < run.size(); ++i) sum += run[i];
  return sum;
}

ULPWISE_VECTORISED NarrowMatrix narrowed(Panel<double> wide) {
  NarrowMatrix narrow;
  narrow.resize(wide.rows, wide.columns);
  float* out = narrow.data();
#pragma omp simd
  for (std::int64_t i = 0; i < wide.rows * wide.columns; ++i)
    out[i] = static_cast<float>(wide.data[i]);
  return narrow;
}

// The longest run at the end of `order` along which the array has one step. Takes it off `order`.
std::pair<std::int64_t, std::int64_t> take_run(const Box& box, Order& order, const Array& array) {
  std::erase_if(order, [&](int axis) { return box.count[axis] == 1; });
  const std::int64_t step = order.empty() ? 1 : array.strides[order.back()];
  std::int64_t length = 1;
  for (; !order.empty() && array.strides[order.back()] == step * length; order.pop_back())
    length *= box.count[order.back()];
  return {length, step};
}

Array combined(const Box& box, Combine how, const Array& x, const Array& y) {
  if (box.size(x.axes) < box.size(y.axes)) return combined(box, how, y, x);
  Array result = box.make(x.axes | y.axes);
  if (box.size(result.axes) == 0) return result;
  const Array left = box.dense(x, result.axes);
  Order outer = order_of(result.axes);
  const auto [length, step] = take_run(box, outer, y);
  if (step > 1) return combined(box, how, left, box.dense(y, result.axes));
  std::int64_t done = 0;
  box.for_each_offset(outer, y.strides, [&, length = length, step = step](std::int64_t offset) {
    combine_run(how, left.data + done, {y.data + offset, step},
                std::span(result.data + done, length));
    done += length;
  });
  return result;
}

Order joined(std::initializer_list<AxisSet> groups) {
  Order order;
  for (const AxisSet group : groups) {
    for (const int axis : order_of(group)) order.push_back(axis);
  }
  return order;
}

}  // namespace

Order order_of(AxisSet axes) {
  Order order;
  order.reserve(std::popcount(axes));
  for (; axes != 0; axes &= axes - 1) order.push_back(std::countr_zero(axes));
  return order;
}

Array scalar(double value) {
  Array result = Box().make(AxisSet{0});
  *result.data = value;
  return result;
}

std::int64_t Box::size(AxisSet axes) const {
  std::int64_t elements = 1;
  for (; axes != 0; axes &= axes - 1) elements *= count[std::countr_zero(axes)];
  return elements;
}

Array Box::make(const Order& order) const {
  Array array;
  std::int64_t elements = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); elements *= count[*axis++]) {
    array.axes |= only(*axis);
    array.strides[*axis] = elements;
  }
  array.memory = take_block(elements * sizeof(double));
  array.data = static_cast<double*>(aligned_start(array.memory.get()));
  return array;
}

Array Box::zeros(AxisSet axes) const { return dense(scalar(0), axes); }

Array Box::dense(const Array& array, const Order& order) const {
  if (!array) return dense(scalar(0), order);
  Order outer = order;
  const auto [length, step] = take_run(*this, outer, array);
  if (outer.empty() && step == 1) {
    Array same = array;
    for (const int axis : order) same.axes |= only(axis);
    return same;
  }
  Array result = make(order);
  if (size(result.axes) == 0) return result;
  double* out = result.data;
  if (step > 1 && !outer.empty() && array.strides[outer.back()] == 1) {
    const std::int64_t rows = count[outer.back()];
    outer.pop_back();
    for_each_offset(outer, array.strides, [&, length = length, step = step](std::int64_t offset) {
      transpose({array.data + offset, step}, {out, rows, length});
      out += rows * length;
    });
    return result;
  }
  for_each_offset(outer, array.strides, [&, length = length, step = step](std::int64_t offset) {
    if (step <= 1) {
      copy_run({array.data + offset, step}, std::span(out, length));
    } else {
      for (std::int64_t i = 0; i < length; ++i) out[i] = array.data[offset + i * step];
    }
    out += length;
  });
  return result;
}

Array Box::part_of(Array whole) const {
  if (!whole) return whole;
  for (const int axis : order_of(whole.axes)) whole.data += first[axis] * whole.strides[axis];
  return whole;
}

void Box::copy(const Array& from, const Array& to) const {
  const Array source = dense(from, to.axes);
  const double* next = source.data;
  for_each_offset(order_of(to.axes), to.strides,
                  [&](std::int64_t offset) { to.data[offset] = *next++; });
}

Array Box::with_innermost(const Array& x, int axis) const {
  return dense(x, joined({x.axes & ~only(axis), only(axis)}));
}

Array Box::plus(const Array& x, const Array& y) const {
  return x && y ? combined(*this, Combine::plus, x, y) : x ? x : y;
}

Array Box::times(const Array& x, const Array& y) const {
  return x && y ? combined(*this, Combine::times, x, y) : Array{};
}

Array Box::magnitude(const Array& x) const {
  return x ? combined(*this, Combine::magnitude, x, x) : x;
}

Array Box::total(const Array& x, int axis) const { return x ? along(x, axis, total_of) : x; }

Array Box::dot(const Array& x, const Array& y, int axis, bool in_fp32) const {
  if (!x || !y) return {};
  const AxisSet summed = only(axis), both = x.axes & y.axes & ~summed;
  const AxisSet down = x.axes & ~both & ~summed, across = y.axes & ~both & ~summed;
  const Array left = dense(x, joined({both, down, summed}));
  // As y lies, since transposing it would cost more than a product with few rows.
  const bool is_across_inner = std::ranges::any_of(
      order_of(across), [&](int other) { return count[other] > 1 && y.strides[other] == 1; });
  const Array right =
      dense(y, is_across_inner ? joined({both, summed, across}) : joined({both, across, summed}));
  const Product form = is_across_inner ? Product::assign : Product::assign_transposed;
  Array result = make(joined({both, down, across}));
  const std::int64_t m = size(down), n = size(across), k = count[axis];
  for (std::int64_t i = 0; i < size(both); ++i) {
    const Panel<double> a{left.data + i * m * k, m, k}, out{result.data + i * m * n, m, n};
    const Panel<double> b{right.data + i * n * k, is_across_inner ? k : n, is_across_inner ? n : k};
    if (in_fp32) {
      const NarrowMatrix sums(m, n, 0);
      multiply(narrowed(a), narrowed(b), sums, form);
      std::ranges::copy(sums.values(), out.data);
    } else {
      multiply(a, b, out, form);
    }
  }
  return result;
}

}  // namespace ulpwise::engine
