// Dot products of arrays, as batches of matrix products.
#include "device/vectorised.hpp"
#include "oracle/formula/array.hpp"
#include "oracle/numbers/row_math.hpp"

namespace ulpwise::engine {
namespace {

template <typename Convert>
NarrowMatrix converted(Panel<double> wide, Convert convert) {
  NarrowMatrix narrow;
  narrow.resize(wide.rows, wide.columns);
  float* out = narrow.data();
#pragma omp simd
  for (std::int64_t i = 0; i < wide.rows * wide.columns; ++i) out[i] = convert(wide.data[i]);
  return narrow;
}

ULPWISE_VECTORISED NarrowMatrix narrowed(Panel<double> wide) {
  return converted(wide, [](double x) { return static_cast<float>(x); });
}

// Sizes as shares of the largest. Leaving out the tiny ones keeps every product normal.
struct Shares {
  NarrowMatrix values;
  double unit;
};

ULPWISE_VECTORISED Shares shares_of(Panel<double> wide, int power) {
  const double most = largest_magnitude(std::span(wide.data, wide.rows * wide.columns));
  const double unit = most > 0x1p-1000 && most < infinity ? binade(most) : 1, inverse = 1 / unit;
  const double least = power == 2 ? 0x1p-30 : 0x1p-60;
  const auto share = [=](double x) {
    const double size = std::abs(x) * inverse;
    return static_cast<float>(((size > least) & (size < 2)) ? size : 0);
  };
  if (power == 1) return {converted(wide, share), unit};
  return {converted(wide, [=](double x) { return share(x) * share(x); }), unit * unit};
}

ULPWISE_VECTORISED void add_widened(std::span<const float> narrow, double factor, double* wide) {
#pragma omp simd
  for (std::size_t i = 0; i < narrow.size(); ++i) wide[i] += narrow[i] * factor;
}

// product(a, b, form, out) for each matrix of the batch.
template <typename Multiply>
void for_each_matrix(const Box& box, const Array& x, const Array& y, int axis, Array& sums,
                     Multiply product) {
  const DotAxes axes(x.axes, y.axes, axis);
  const Array left = box.dense(x, joined({axes.both, axes.down, axes.summed}));
  const RightMatrices right(box, y, axes);
  const Product form = right.form(static_cast<bool>(sums));
  if (!sums) sums = box.make(axes.of_sums());
  const std::int64_t m = box.size(axes.down), n = box.size(axes.across), k = box.count[axis];
  for (std::int64_t i = 0; i < box.size(axes.both); ++i)
    product(Panel<double>{left.data + i * m * k, m, k}, right.at(i), form,
            Panel<double>{sums.data + i * m * n, m, n});
}

void multiply_in_fp32(Panel<float> a, Panel<float> b, Product form, double factor,
                      Panel<double> out) {
  NarrowMatrix sums;
  sums.resize(out.rows, out.columns);
  multiply(a, b, sums,
           form >= Product::assign_transposed ? Product::assign_transposed : Product::assign);
  if (form == Product::assign || form == Product::assign_transposed)
    std::fill_n(out.data, sums.size(), 0);
  add_widened(sums.values(), factor, out.data);
}

}  // namespace

RightMatrices::RightMatrices(const Box& box, const Array& y, const DotAxes& axes)
    : is_transposed(std::ranges::none_of(
          order_of(axes.across),
          [&](int axis) { return box.count[axis] > 1 && y.strides[axis] == 1; })),
      values(box.dense(y, is_transposed ? joined({axes.both, axes.across, axes.summed})
                                        : joined({axes.both, axes.summed, axes.across}))),
      rows(box.size(is_transposed ? axes.across : axes.summed)),
      columns(box.size(is_transposed ? axes.summed : axes.across)) {}

Product RightMatrices::form(bool adds) const {
  if (is_transposed) return adds ? Product::add_transposed : Product::assign_transposed;
  return adds ? Product::add : Product::assign;
}

void Box::add_dot(const Array& x, const Array& y, int axis, Array& sums,
                  Extremes<double> extremes) const {
  if (!x || !y) return;
  for_each_matrix(*this, x, y, axis, sums, [&](auto a, auto b, Product form, Panel<double> out) {
    const std::ptrdiff_t done = out.data - sums.data;
    multiply(a, b, out, form,
             extremes.lowest == nullptr
                 ? extremes
                 : Extremes<double>{extremes.lowest + done, extremes.highest + done});
  });
}

Array Box::dot(const Array& x, const Array& y, int axis, bool in_fp32) const {
  Array sums;
  if (!in_fp32 || !x || !y) return add_dot(x, y, axis, sums), sums;
  for_each_matrix(*this, x, y, axis, sums, [](auto a, auto b, Product form, Panel<double> out) {
    multiply_in_fp32(narrowed(a), narrowed(b), form, 1, out);
  });
  return sums;
}

Array Box::make_lane_sums(AxisSet of_weights, AxisSet of_lanes, int axis) const {
  const AxisSet places = of_lanes & ~only(axis) & ~only(lane_axis);
  return make(joined({places, of_weights & ~of_lanes & ~only(axis), only(lane_axis)}));
}

// The lanes of one place are a matrix as wide as the registers, so each place has its own product.
void Box::add_lane_dot(const Array& weights, const Array& lanes, int axis, const Array& sums,
                       bool is_first) const {
  const AxisSet places = lanes.axes & ~only(axis) & ~only(lane_axis);
  const AxisSet down = sums.axes & ~places & ~only(lane_axis);
  const std::int64_t m = size(down), k = count[axis], n = count[lane_axis];
  const Array left = dense(weights, joined({weights.axes & places, down, only(axis)}));
  const bool lies_well = lanes.strides[lane_axis] == 1 && lanes.strides[axis] >= n;
  const Array right =
      lies_well ? lanes : dense(lanes, joined({places, only(axis), only(lane_axis)}));
  const Array of_left = offsets(places, left.strides), of_right = offsets(places, right.strides);
  for (std::int64_t i = 0; i < size(places); ++i) {
    multiply({left.data + static_cast<std::int64_t>(of_left.data[i]), m, k},
             {right.data + static_cast<std::int64_t>(of_right.data[i]), k,
              lies_well ? right.strides[axis] : n},
             {sums.data + i * m * n, m, n}, is_first ? Product::assign : Product::add);
  }
}

void Box::add_least_dot(const Powers& x, const Powers& y, double factor, int axis,
                        Array& sums) const {
  // fp32 loses under a roundoff for each term.
  const double kept = std::max(0.0, 1 - static_cast<double>(count[axis] + 4) * 0x1p-24);
  for_each_matrix(*this, x.of, y.of, axis, sums,
                  [&](auto a, auto b, Product form, Panel<double> out) {
                    const Shares left = shares_of(a, x.power), right = shares_of(b, y.power);
                    multiply_in_fp32(left.values, right.values, form,
                                     factor * kept * left.unit * right.unit, out);
                  });
}

}  // namespace ulpwise::engine
