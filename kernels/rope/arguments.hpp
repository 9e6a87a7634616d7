#pragma once

#include "kernels/rows.hpp"

namespace ulpwise::device {

struct RopeArguments {
  Rows rows;       // By batch, head and token.
  View from, to;   // x and y, or dy and dx.
  View cos, sin;   // By batch, position and pair. Without them the angles follow from `base`.
  View positions;  // By batch and token.
  Index pairs;
  float base;
  bool adjacent, backward;
};

// value()
constexpr Hook pair_frequency = own_hook(0), pair_angle = own_hook(1), table_entry = own_hook(2);
// index()
constexpr Hook token_position = own_hook(3), frequency_steps = own_hook(4);
// does()
constexpr Hook copy_the_rest = own_hook(5), turn_back = own_hook(6);

void launch_rope(const RopeArguments& arguments, const Queue& queue);

}  // namespace ulpwise::device
