// 4-bit tensors as bytes, where a file or a framework has no such type. Pairs along the last axis
// share a byte, the first in its low nibble. The key NAME_type names the type, and NAME_shape gives
// the shape if that axis is odd.
#pragma once

#include <ulpwise/problem.hpp>

namespace ulpwise {

// Takes those keys away. Throws BadInput.
void unpack_nibbles(Tensors& tensors, Keys& keys);
// Of the 4-bit integers.
void pack_nibbles(Tensors& tensors, Keys& keys);

}  // namespace ulpwise
