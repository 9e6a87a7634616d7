// What hipBLASLt and TensileLite share: column-major matrices, and a bias along M.
#pragma once

#include "cases/suites/suite.hpp"

namespace ulpwise {

struct ColumnMajorGemm {
  struct Matrix {
    std::string type, values;
    std::int64_t leading = 0, batch_stride = 0;  // 0 for packed.
  };

  std::int64_t m = 0, n = 0, k = 0, batch = 1;
  bool trans_a = false, trans_b = false;
  std::map<std::string, Matrix> matrices;          // a, b, d, and c and e where they are used.
  std::map<std::string, std::string> other_types;  // Of the vectors and scalars that are used.
  Keys other_values;

  // Throws BadInput.
  Axes axes() const;
};

}  // namespace ulpwise
