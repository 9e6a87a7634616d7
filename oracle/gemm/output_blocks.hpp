// How d is quantised by block. Each run of `width` elements of a row is divided by its scale, which
// is the run's largest magnitude over that of d's type, as the scales' type stores it.
#pragma once

#include <ulpwise/problem.hpp>

namespace ulpwise {

struct OutputBlocks {
  // Throws BadInput.
  explicit OutputBlocks(const Problem& problem);

  double stored(double ideal_scale) const;

  std::int64_t width;
  Type scale_type;
  bool rounds_down;   // An e8m0 scale otherwise rounds up. Other types round to nearest.
  double least_amax;  // A block's largest magnitude is taken to be no less.
  double divisor;     // The ideal scale is that magnitude over this.
};

}  // namespace ulpwise
