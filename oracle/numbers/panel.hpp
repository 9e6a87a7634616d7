// What passes between the oracle and its matrix products. Each is compiled for its own vector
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
  add_transposed,     // out += a b^T
};

// The least and the most that each element of `out` has been after a product. They may be null.
template <typename T>
struct Extremes {
  T *lowest, *highest;
};

template <typename T>
using Multiply = void (*)(Panel<const T> a, Panel<const T> b, Panel<T> out, Product form,
                          Extremes<T> extremes);

struct Products {
  Multiply<double> fp64;
  Multiply<float> fp32;
};

// Eigen's suits any shape, and on x86-64 needs AVX2.
extern const Products products_eigen, products_sse2, products_avx2, products_avx512;

}  // namespace ulpwise
