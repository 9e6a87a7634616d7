#pragma once

#include "kernels/rows.hpp"

namespace ulpwise::device {

struct MergeArguments {
  Rows rows;
  View o_parts, lse_parts;  // Of the first part.
  View o, lse;
  Index parts, o_step, lse_step;  // The steps are from one part to the next.
  float to_natural;               // Multiplies an LSE.
  float empty_lse;
};

constexpr Hook skip_empty_parts = own_hook(0);

void launch_merge(const MergeArguments& arguments, const Queue& queue);

}  // namespace ulpwise::device
