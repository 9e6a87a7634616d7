// What passes between the oracle and its Eigen routines. They are compiled once for each vector
// width, so this header defines no function that the builds could share.
#pragma once

#include <cstdint>

namespace ulpwise {

// Row-major, with no gaps.
template <typename T>
struct Panel {
  T* data;
  std::int64_t rows;
  std::int64_t columns;
};

enum class Product {
  assign,             // out = a b
  add,                // out += a b
  assign_transposed,  // out = a b^T
};

template <typename T>
using Multiply = void (*)(Panel<const T> a, Panel<const T> b, Panel<T> out, Product form);

struct EigenRoutines {
  Multiply<double> fp64;
  Multiply<float> fp32;
};

extern const EigenRoutines eigen_portable, eigen_avx2, eigen_avx512;

}  // namespace ulpwise
