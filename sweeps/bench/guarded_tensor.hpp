#pragma once

#include "sweeps/bench/guarded_span.hpp"

namespace ulpwise {

// A tensor in the target's memory, with poison in its gaps, and a copy of what was put there.
class GuardedTensor {
 public:
  // An output holds only poison, and `values` gives just its type and shape, unless it replaces an
  // input. Throws NoRoom.
  GuardedTensor(Target& target, const std::string& name, const Tensor& values,
                const Placement& placement, Guarding guarding, bool is_output);

  Tensor on_target() const;
  Region region() const { return span_.region(); }
  // Adds the writes that were not to an output's elements. Returns an output's, row-major.
  std::optional<Tensor> collect(std::vector<Cause>& trespasses);

 private:
  // Strides of gigabytes leave gaps too large to poison, so such a tensor is copied slice by slice.
  struct Slices {
    std::int64_t count = 1;
    std::int64_t bytes = 0;
    std::int64_t step = 0;  // Bytes between their starts on the target.
    Shape image_strides;
  };
  static Slices slices_of(const Tensor& values, const Shape& strides);
  Tensor view_of(const std::vector<std::uint8_t>& image) const;

  Target* target_;
  Type type_;
  Shape shape_, strides_;
  bool is_output_;
  GuardedSpan span_;
  Slices slices_;
  std::vector<std::uint8_t> image_;
};

}  // namespace ulpwise
