#pragma once

#include <algorithm>

#include "oracle/parallel.hpp"
#include "oracle/problem/shape.hpp"

namespace ulpwise {

// Calls body(first, end) for ranges that make up 0 to `count`, on all cores.
template <typename Body>
void in_chunks(std::int64_t count, Body body) {
  constexpr std::int64_t chunk = 1 << 18;
  if (count == 0) return;
  parallel_for(ceil_div(count, chunk),
               [&](std::int64_t i) { body(i * chunk, std::min(count, (i + 1) * chunk)); });
}

}  // namespace ulpwise
