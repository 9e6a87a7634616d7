// The value of each step over one tile: in fp32 as written, or in fp64 with or without a radius.
#pragma once

#include "oracle/formula/program.hpp"

namespace ulpwise::engine {

// A step's operands and result as runs of one length, which an elementwise Call takes.
class Runnable {
 public:
  Runnable(const Box& box, AxisSet axes) : box_(box), axes_(axes) {}
  // The pointers last as long as this does.
  Runs of(const std::vector<Array>& by_step, const std::vector<int>& operands);
  double* of(const Array& array);
  Call call(const Step& step, const std::vector<Array>& values, const Array& result);

 private:
  const Box& box_;
  AxisSet axes_;
  Array zeros_;
  std::vector<Array> held_;
};

enum class Numbers { fp32, fp64, fp64_with_radii };

class TileValues {
 public:
  TileValues(const Program& program, const Box& box, Numbers numbers);
  // Its operands must have been computed, or set.
  void compute(int step);
  // An array over the axes of a gather's operand, at the gather's indices.
  Array gathered(const Step& gather, const Array& array) const;

  const Program& program;
  const Box box;
  std::vector<Array> value, radius;  // By step.

 private:
  Array places(const Step& gather, AxisSet axes, const PerAxis& strides) const;
  Array loaded(const Step& step) const;
  void compute_elementwise(int index);
  void compute_sum(int index);
  void compute_max(int index);
  void compute_order(int index);
  void compute_dot(int index);

  bool in_fp32_, encloses_;
};

// A tensor's elements at these offsets from `corner`.
Array loaded_at(const Box& box, const Tensor& tensor, const Array& offsets,
                std::int64_t corner = 0);
// How far the largest of each run may move, when each element may move by `by`.
Array shift_of_max(const Box& box, const Array& values, const Array& by, const Array& max,
                   int axis);
// The places of the elements from the largest down: NaN first, and equal ones as they lie.
void write_order(std::span<const double> run, double* places);
// Zero in place of NaN and infinities.
Array finite_part(const Box& box, const Array& x);
// For each pair of runs, a power of two that divides every product.
Array quantum_of_products(const Box& box, const Array& x, const Array& y, int axis);

}  // namespace ulpwise::engine
