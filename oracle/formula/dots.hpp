// A dot's value, summed a segment at a time, so that a large operand is read once and never held.
#pragma once

#include "oracle/formula/values.hpp"

namespace ulpwise::engine {

class RunningDot {
 public:
  RunningDot(TileValues& whole, int step);
  // The next segment, which may be the whole. False if its weights are all zero, and it was
  // skipped.
  bool add(TileValues& part);
  // Gives the whole its value, radius and sizes.
  void finish();

 private:
  using Pair = std::array<Array, 2>;
  void add_product(const Box& box, const Pair& factors, Array& sums,
                   Extremes<double> extremes = {}) const;
  void add_sizes(const Box& box, const Pair& operands, const Pair& radii);
  Array own_radius() const;

  TileValues& whole_;
  int index_;
  const Step& step_;
  int axis_;
  bool swaps_;  // The operands, so that a part's sums lie along the axis that it was cut from.
  bool is_inexact_ =
      false;  // Whether the first segment shows each sum to be so, whatever the quanta.
  std::int64_t segments_ = 0, longest_ = 0;
  Array sums_, lowest_, highest_, of_infinities_, carried_;
  Pair quanta_, squares_, squared_radii_;
  DotSizes sizes_;
};

// The terms of a segment, where the dot has so many.
std::int64_t segment_of(const Step& dot, std::int64_t terms);
void compute_dot(TileValues& values, int step);

// An exact operand is read in parts of about so many elements.
constexpr std::int64_t streamed_elements = 1 << 14, longest_segment = 256;

bool is_finite(const Box& box, const Array& array);

// function(x) of each element, with zero for what is not finite. As the array lies.
template <typename Function>
Array each_finite(const Box& box, const Array& x, Function function) {
  const Order order = box.layout_of(x);
  const Array lying = box.dense(x, order);
  Array result = box.make(order);
  const double* in = lying.data;
  double* out = result.data;
  const std::int64_t count = box.size(x.axes);
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i)
    out[i] = function(std::abs(in[i]) < infinity ? in[i] : 0);
  return result;
}

}  // namespace ulpwise::engine
