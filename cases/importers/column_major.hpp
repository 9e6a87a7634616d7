// What hipBLASLt and TensileLite share: column-major matrices, and a bias along M.
#pragma once

#include <optional>

#include "cases/importers/import.hpp"

namespace ulpwise {

struct ColumnMajorGemm {
  struct Matrix {
    std::string type, values;
    std::optional<std::int64_t> leading, batch_stride;  // Packed if unset.
  };

  std::int64_t m = 0, n = 0, k = 0, batch = 1;
  bool trans_a = false, trans_b = false;
  std::map<std::string, Matrix> matrices;          // a, b, d, and c and e where they are used.
  std::map<std::string, std::string> other_types;  // Of the vectors and scalars that are used.
  Keys other_values, other_strides;
  bool in_place = false;  // C is D.
  bool narrows = false;   // A matrix is rounded before it is multiplied.

  // For a matrix that is multiplied in this type. If that rounds it, it gets values that both types
  // hold.
  void multiply_in(const std::string& name, const std::string& type, Import& imported);
  // For a batch whose biases lie so many elements apart, or packed for -1. With 0 they are one.
  void space_biases(std::int64_t stride, Keys& keys);

  // Of a matrix as it is stored.
  Shape shape_of(std::string_view name) const;
  // Throws BadInput.
  Keys keys() const;
};

}  // namespace ulpwise
