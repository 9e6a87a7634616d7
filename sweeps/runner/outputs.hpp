// What the bits of several launches' outputs show, without a reference.
#pragma once

#include "sweeps/bench/bench.hpp"

namespace ulpwise {

// Where `second` first departs from `first`, in words. One NaN is as good as another.
std::optional<std::string> difference(const Tensors& first, const Tensors& second);

// Elements that kept their poison under Guarding::nan_at_end and, if that launch was made too,
// under finite_at_start.
std::optional<Cause> never_written(const Tensors& under_nan, const Tensors* under_finite);

}  // namespace ulpwise
