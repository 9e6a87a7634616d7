// The value of each step over one tile: in fp32 as written, or in fp64 with or without a radius.
#pragma once

#include "oracle/formula/program.hpp"

namespace ulpwise::engine {

// A step's operands and result as runs of one length, which an elementwise ElementwiseCall takes.
class Runnable {
 public:
  Runnable(const Box& box, AxisSet axes) : box_(box), axes_(axes) {}
  // The pointers last as long as this does.
  Runs of(const std::vector<Array>& by_step, const std::vector<int>& operands);
  double* of(const Array& array);
  ElementwiseCall call(const Step& step, const std::vector<Array>& values, const Array& result);

 private:
  const Box& box_;
  AxisSet axes_;
  Array zeros_;
  std::vector<Array> held_;
};

// Rough radii come from norms, and cost no product.
enum class Numbers { fp32, fp64, fp64_with_radii, fp64_with_rough_radii };

// What is measured of each dot's terms as they go by.
enum class Measures { none, for_floors, for_budgets };
// As in Sum. For floors there are no magnitudes, and the quantum is only at least the true one.
struct DotSizes {
  Array magnitude, widest_segment, swing, quantum;
  Array terms;  // Those whose weights are not zero, in a weighted sum.
};

class TileValues {
 public:
  TileValues(const Program& program, const Box& box, Numbers numbers,
             Measures measures = Measures::none);
  // A part of `whole` along an axis, which stays in cache. It computes the exact steps that have
  // the axis, or all that have it, and takes the rest from the whole.
  TileValues(TileValues& whole, int axis, Range part, bool computes_all);

  // Computes it, and what it needs, unless that has been done.
  const Array& of(int step);
  // Computes it again. A dot reads its exact operands a part at a time, unless they are at hand.
  void compute(int step);
  // Whether it is computed here, and not taken from the whole.
  bool computes(int step) const;
  // Of a part: has the whole compute all that the step takes from it. Parts that need no more then
  // only read the whole, and so may be computed side by side.
  void have_whole_compute(int step) const;
  // The operand that a `where` was found to take throughout, or 0.
  int side_taken(int step) const;
  bool has_radii() const { return numbers >= Numbers::fp64_with_radii; }
  // That of a part, or -1.
  int cut_axis() const { return axis_; }
  // As steps of a whole lie: row-major along all their axes.
  Array as_step(int step, Array array) const;

  // An array over the axes of a gather's operand, at the gather's indices.
  Array gathered(const Step& gather, const Array& array) const;

  // Of a sum or a scatter: function(run) for the terms of each result, which come in `run_order`.
  Array by_runs(const Step& sum, const Array& terms,
                const std::function<double(std::span<const double>)>& function) const;
  static Order run_order(const Step& sum);
  // Of a sum, a scatter or a running sum, for other terms.
  Array summed(const Step& sum, const Array& terms) const;
  // Of a running product: how far it moves, to first order, when its factors move by `by`. All the
  // weights are first put through `weigh`.
  Array through_product(int step, const Array& by, double (*weigh)(double)) const;
  // A bound on what that misses, where they move by up to `by`.
  Array beyond_first_order(int step, const Array& by) const;

  const Program& program;
  const Box box;
  const Numbers numbers;
  const Measures measures;
  std::vector<Array> value, radius;  // By step.
  std::map<int, DotSizes> sizes;
  std::map<int, Array> switches;  // Those of switches_of() that are known.

 private:
  Array offsets_of(const Step& gather, const PerAxis& strides, int left_out = -1) const;
  Array loaded(const Step& step) const;
  int settled_side(int where);
  Array radius_entering(int index, int operand) const;
  void compute_elementwise(int index);
  void compute_sum(int index);
  void compute_scan(int index);
  void compute_max(int index);

  TileValues* whole_ = nullptr;
  int axis_ = -1;
  Range part_;
  bool computes_all_ = false;
  std::map<int, int> sides_taken_;
  // A gather picks from each part of each source, and most of those lie alike.
  mutable std::map<std::tuple<const Step*, AxisSet, PerAxis>, Array> picked_offsets_;
};

// A tensor's elements at these offsets from `corner`.
Array loaded_at(const Box& box, const Tensor& tensor, const Array& offsets,
                std::int64_t corner = 0);
// How far the largest of each run may move, when each element may move by `by`.
Array shift_of_max(const Box& box, const Array& values, const Array& by, const Array& max,
                   int axis);
// The places of the elements from the largest down: NaN first, and equal ones as they lie.
void write_order(std::span<const double> run, double* places);
// What each step of a running sum or product lost in fp64, given its results.
Array lost_in_scan(const Box& box, const Step& scan, const Array& terms, const Array& results);
// Zero in place of NaN and infinities.
Array finite_part(const Box& box, const Array& x);

}  // namespace ulpwise::engine
