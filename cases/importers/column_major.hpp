// What hipBLASLt and TensileLite share: column-major matrices, and a bias along M.
#pragma once

#include <ulpwise/problem.hpp>

#include <optional>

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

  // Of a matrix as it is stored.
  Shape shape_of(std::string_view name) const;
  // Throws BadInput.
  Keys keys() const;
};

}  // namespace ulpwise
