// A tile of a pooling needs only a few rows of the convolution before it. So an axis that only
// gathers use up is narrowed to the places that they pick.
#pragma once

#include <span>

#include "oracle/formula/array.hpp"

namespace ulpwise::engine {

class Program;

class Windows {
 public:
  Windows() = default;
  // For tiles along `of_results` that compute these steps.
  Windows(const Program& program, std::span<const int> steps, AxisSet of_results);

  Box narrowed(const Program& program, Box box) const;
  // The axis, and those whose windows grow with it.
  AxisSet moved_by(int axis) const;

 private:
  struct Window {
    int axis;
    std::vector<int> indices;  // Steps.
    AxisSet follows = 0;       // Their axes.
  };
  std::vector<Window> windows_;  // The last gather's first.
};

}  // namespace ulpwise::engine
