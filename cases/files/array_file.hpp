// One tensor in a file of its own: NumPy's .npy, or a raw row-major dump.
#pragma once

#include <ulpwise/tensor.hpp>

#include <optional>

#include "cases/files/bytes.hpp"

namespace ulpwise {

// What the user says of the file.
struct ArrayHints {
  std::string name = "NAME";  // The tensor's, so that a message can name the flag to give.
  // Holds whatever the file says: bare codes are read as this type, and wider floats must be
  // exactly representable in it.
  std::optional<Type> type;
  // For a file that has no type of its own, where `type` is not given.
  std::optional<Type> fallback_type;
  std::optional<Shape> shape;
};

// Throws BadInput.
Tensor parse_array(const Bytes& file, const ArrayHints& hints);

}  // namespace ulpwise
