#include "oracle/formula/array.hpp"

#include <numeric>
#include <utility>

#include "device/vectorised.hpp"
#include "oracle/formula/functions.hpp"
#include "oracle/problem/shape.hpp"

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

// The longest run at the end of `order` along which the array has one step. Takes it off `order`.
std::pair<std::int64_t, std::int64_t> take_run(const Box& box, Order& order, const Array& array) {
  std::erase_if(order, [&](int axis) { return box.count[axis] == 1; });
  const std::int64_t step = order.empty() ? 1 : array.strides[order.back()];
  std::int64_t length = 1;
  for (; !order.empty() && array.strides[order.back()] == step * length; order.pop_back())
    length *= box.count[order.back()];
  return {length, step};
}

// Dense strides, and no memory yet.
Array laid_out(const Box& box, const Order& order) {
  Array array;
  std::int64_t elements = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); elements *= box.count[*axis++]) {
    array.axes |= only(*axis);
    array.strides[*axis] = elements;
  }
  return array;
}

Array combined(const Box& box, Combine how, const Array& x, const Array& y) {
  if (box.size(x.axes) < box.size(y.axes)) return combined(box, how, y, x);
  Array result = box.make(x.axes | y.axes);
  if (box.size(result.axes) == 0) return result;
  const Array left = box.dense(x, result.axes);
  Order outer = order_of(result.axes);
  const auto [length, step] = take_run(box, outer, y);
  if (step > 1 || step < 0) return combined(box, how, left, box.dense(y, result.axes));
  std::int64_t done = 0;
  box.for_each_offset(outer, y.strides, [&, length = length, step = step](std::int64_t offset) {
    combine_run(how, left.data + done, {y.data + offset, step},
                std::span(result.data + done, length));
    done += length;
  });
  return result;
}

}  // namespace

Order joined(std::initializer_list<AxisSet> groups) {
  Order order;
  for (const AxisSet group : groups) {
    for (const int axis : order_of(group)) order.push_back(axis);
  }
  return order;
}

Order order_of(AxisSet axes) {
  Order order;
  order.reserve(std::popcount(axes));
  for (; axes != 0; axes &= axes - 1) order.push_back(std::countr_zero(axes));
  return order;
}

Order innermost(AxisSet axes, int last) { return joined({axes & ~only(last), only(last)}); }

Array scalar(double value) {
  Array result = Box().make(AxisSet{0});
  *result.data = value;
  return result;
}

Array advanced(Array array, int axis, std::int64_t by) {
  if (array && (array.axes & only(axis)) != 0) array.data += by * array.strides[axis];
  return array;
}

Box Box::slice(int axis, Range part) const {
  if (axis == picked_axis) return picking(axis, picks.subspan(part.first, part.count));
  Box box = *this;
  box.first[axis] += part.first;
  box.count[axis] = part.count;
  return box;
}

Box Box::picking(int axis, std::span<const std::int64_t> places) const {
  Box box = *this;
  box.first[axis] = places.front();
  box.count[axis] = std::ssize(places);
  box.picked_axis = places.back() - places.front() < std::ssize(places) ? -1 : axis;
  box.picks = places;
  return box;
}

Array Box::positions(int axis) const {
  Array places = make(only(axis));
  for (std::int64_t i = 0; i < count[axis]; ++i)
    places.data[i] = static_cast<double>(axis == picked_axis ? picks[i] : first[axis] + i);
  return places;
}

Array Box::offsets(AxisSet axes, const PerAxis& strides, std::int64_t corner) const {
  Array result = make(axes);
  if (size(axes) == 0) return result;
  result.data[0] = static_cast<double>(corner);
  for (; axes != 0; axes = without_last(axes)) {
    const int axis = static_cast<int>(std::bit_width(axes)) - 1;
    const std::int64_t inner = result.strides[axis];
    for (std::int64_t i = 1; i < count[axis]; ++i) {
      const auto by = static_cast<double>(i * strides[axis]);
      for (std::int64_t j = 0; j < inner; ++j) result.data[i * inner + j] = result.data[j] + by;
    }
  }
  return result;
}

std::int64_t Box::size(AxisSet axes) const {
  std::int64_t elements = 1;
  for (; axes != 0; axes &= axes - 1) elements *= count[std::countr_zero(axes)];
  return elements;
}

Array Box::make(const Order& order) const {
  Array array = laid_out(*this, order);
  array.memory = take_block(size(array.axes) * sizeof(double));
  array.data = static_cast<double*>(aligned_start(array.memory.get()));
  return array;
}

// A large one costs only the pages that are written.
Array Box::zeros(AxisSet axes) const {
  constexpr std::int64_t least_lazy = 1 << 22;
  if (size(axes) < least_lazy) return dense(scalar(0), axes);
  Array array = laid_out(*this, order_of(axes));
  array.memory.reset(
      static_cast<std::byte*>(std::calloc(size(axes) * sizeof(double) + cache_line, 1)), std::free);
  if (!array.memory) throw std::bad_alloc();
  array.data = static_cast<double*>(aligned_start(array.memory.get()));
  return array;
}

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
    if (step == 0 || step == 1) {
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
  if (picked_axis < 0 || (whole.axes & only(picked_axis)) == 0) return whole;
  Array picked = make(whole.axes);
  const Box one = slice(picked_axis, {0, 1});
  for (std::int64_t i = 0; i < count[picked_axis]; ++i)
    one.copy(advanced(whole, picked_axis, picks[i] - picks[0]), advanced(picked, picked_axis, i));
  return picked;
}

Order Box::layout_of(const Array& array) const {
  Order order = order_of(array.axes);
  std::ranges::sort(order, {}, [&](int axis) {
    const bool varies = count[axis] > 1 && array.strides[axis] != 0;
    return std::tuple(varies, varies ? -std::abs(array.strides[axis]) : 0, axis);
  });
  return order;
}

void Box::for_each_run(const Order& order, std::span<const Array> arrays,
                       const RunVisitor& visit) const {
  constexpr std::int64_t shortest = 16, longest = 1024;
  Order outer = order;
  std::erase_if(outer, [&](int axis) { return count[axis] == 1; });
  std::int64_t all = 1, length = 1;
  for (const int axis : outer) all *= count[axis];
  if (all == 0) return;
  const int last = outer.empty() ? 0 : outer.back();
  std::vector<Array> lying(arrays.begin(), arrays.end());
  std::vector<std::int64_t> steps;
  for (Array& array : lying) {
    if (!array) array = scalar(0);
    const std::int64_t step = array.strides[last];
    const bool is_in_short_runs = !outer.empty() && array.axes != 0 && count[last] < shortest;
    if (!outer.empty() && (is_in_short_runs || step < 0 || step > 1)) array = dense(array, order);
    steps.push_back(outer.empty() ? 1 : array.strides[last]);
  }
  const auto goes_on = [&](int axis) {
    for (std::size_t i = 0; i < lying.size(); ++i) {
      if (lying[i].strides[axis] != steps[i] * length) return false;
    }
    return true;
  };
  for (; !outer.empty() && goes_on(outer.back()); outer.pop_back()) length *= count[outer.back()];

  const std::int64_t piece = std::min(length, longest);
  Matrix repeated;
  repeated.resize(std::ssize(lying), ceil_div(piece, shortest) * shortest);
  std::vector<const double*> runs(lying.size()), written(lying.size());
  for (std::int64_t row = 0; row < all / length; ++row) {
    for (std::size_t i = 0; i < lying.size(); ++i) runs[i] = lying[i].data;
    std::int64_t rest = row;
    for (auto axis = outer.rbegin(); axis != outer.rend(); ++axis) {
      const std::int64_t place =
          axis + 1 == outer.rend() ? rest : std::exchange(rest, rest / count[*axis]) % count[*axis];
      for (std::size_t i = 0; i < lying.size(); ++i) runs[i] += place * lying[i].strides[*axis];
    }
    for (std::int64_t i = 0; i < std::ssize(lying); ++i) {
      if (steps[i] != 0) continue;
      if (std::exchange(written[i], runs[i]) != runs[i]) copy_run({runs[i], 0}, repeated.row(i));
      runs[i] = &repeated(i, 0);
    }
    for (std::int64_t done = 0; done < length; done += piece) {
      for (std::size_t i = 0; i < lying.size() && done > 0; ++i) runs[i] += steps[i] * piece;
      visit(runs.data(), std::min(piece, length - done), row * length + done);
    }
  }
}

void Box::copy(const Array& from, const Array& to) const {
  const Array source = dense(from, to.axes);
  const double* next = source.data;
  Order outer = order_of(to.axes);
  const auto [length, step] = take_run(*this, outer, to);
  for_each_offset(outer, to.strides, [&, length = length, step = step](std::int64_t offset) {
    if (step == 1) std::copy_n(next, length, to.data + offset);
    for (std::int64_t i = 0; step != 1 && i < length; ++i) to.data[offset + i * step] = next[i];
    next += length;
  });
}

Array Box::with_innermost(const Array& x, int axis) const {
  return dense(x, innermost(x.axes, axis));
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

}  // namespace ulpwise::engine
