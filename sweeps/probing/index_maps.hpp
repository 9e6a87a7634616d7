// Finds one rule for many places at which a kernel takes a wrong element.
#pragma once

#include <optional>

#include "sweeps/probing/places.hpp"

namespace ulpwise::probing {

// Row-major indices: of an output's element, and of two in the tensor that is read or written.
struct Access {
  std::int64_t output = 0, should = 0, does = 0;

  bool is_wrong() const { return should != does; }
};
using Accesses = std::vector<Access>;

// Some thousands of an output's elements, of those that are off and of the rest.
Elements sample_of(const Elements& off, std::int64_t size);

// Either by subscripts, or else by addresses.
struct IndexMap {
  std::string output = {}, should = {}, does = {};  // Such as "", "[i, j]" and "[2i, j]".
  std::string addresses = {};  // Such as "with strides (199, 1) in place of (200, 1)".
  bool is_partial = false;     // It holds only where the output is off.
};

// A rule in the indices that should be taken, or else, if its shape is given, in the output's.
std::optional<IndexMap> index_map_of(Accesses accesses, const Shape& shape,
                                     const std::optional<Shape>& output_shape = {});

}  // namespace ulpwise::probing
