// Where a tensor's elements lie in the memory that a kernel is given.
#pragma once

#include <ulpwise/tensor.hpp>

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "cases/inputs/generator.hpp"

namespace ulpwise {

struct Placement {
  Shape strides;  // In elements; none is negative, and only a zero makes elements share an address.
  bool misaligned = false;    // Starts one element past a 16-byte boundary.
  std::string replaces = {};  // Of an output: the input whose memory it has, if any.
  // Of a large input with no gaps: what makes its elements on the target, in memory order.
  std::optional<Generator> generator = {};
};

using Placements = std::map<std::string, Placement, std::less<>>;

struct Layout {
  std::string_view name;
  std::string_view help;
  Placement (*place)(const Shape& shape);
};

std::span<const Layout> layouts();

// `layout` is the name of one, or strides such as "1x520". Both throw BadInput.
std::string spell_layout(std::string_view layout);
Placement place(std::string_view layout, const Shape& shape);

// The axes from the smallest stride to the largest.
std::vector<int> axes_by_stride(const Shape& strides);

}  // namespace ulpwise
