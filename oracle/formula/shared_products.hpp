// Products of several arrays with forms of one operand of a dot, in one pass over that operand.
#pragma once

#include "oracle/formula/dots.hpp"

namespace ulpwise::engine {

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
  struct Sums {
    std::map<Form, Matrix> of_forms;
    std::vector<Array> of_lanes;
  };
  Array lane_sums(const Array& lanes) const;
  void add_segment(const Box& box, std::int64_t first, const Array& operand,
                   std::span<const Wanted> wanted, Matrix& sums, bool is_first) const;
  Sums sums_over(Range span) const;

  TileValues& values_;
  int operand_, axis_;
  AxisSet other_axes_;
  DotAxes axes_;
  double smallest_normal_;
  std::map<Form, std::vector<Wanted>> wanted_;
  std::vector<Wanted> of_lanes_;  // With the operand itself.
};

}  // namespace ulpwise::engine
