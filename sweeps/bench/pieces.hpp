// The part of a strided tensor's span that a bench poisons and inspects, a few megabytes at a time.
#pragma once

#include <ulpwise/tensor.hpp>

#include <functional>

namespace ulpwise {

// A box of the elements, with the gaps within it and after it.
struct Piece {
  Shape origin, shape;
  std::int64_t offset = 0, bytes = 0;  // In the span.
};

// From the first element to the end of the last.
std::int64_t span_bytes(const Tensor& tensor);

// In memory order. The pieces hold every element once, and all gaps unless those are far larger
// than the elements: then the gaps of the outer axes are left out. No stride may be negative.
void for_each_piece(const Tensor& tensor, const std::function<void(const Piece&)>& visit);

}  // namespace ulpwise
