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

// Products of several arrays with forms of one operand of a dot, in one pass over that operand.
class SharedProducts {
 public:
  // Each takes what is not finite as zero.
  enum class Form { itself, magnitude, square, squared_tf32_ulp, subnormal, split_low, split_rest };

  SharedProducts(TileValues& values, const Step& dot, int side);
  // `x` runs along the other operand's axes. The result is written by finish().
  Array with(const Array& x, Form form);
  void finish();
  // Of an array of this operand's numbers.
  Array formed(const Box& box, const Array& operand, Form form) const;

 private:
  struct Wanted {
    Array x, sums;
    std::int64_t rows;
  };
  void add_segment(const Box& box, std::int64_t first, const Array& operand,
                   std::span<const Wanted> wanted, Matrix& sums) const;

  TileValues& values_;
  int operand_, axis_;
  AxisSet other_axes_;
  DotAxes axes_;
  double smallest_normal_;
  std::map<Form, std::vector<Wanted>> wanted_;
  std::vector<Wanted> of_lanes_;  // With the operand itself.
};

}  // namespace ulpwise::engine
