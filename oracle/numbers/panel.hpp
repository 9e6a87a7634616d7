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
};

template <typename T>
using Multiply = void (*)(Panel<const T> a, Panel<const T> b, Panel<T> out, Product form);

struct Products {
  Multiply<double> fp64;
  Multiply<float> fp32;
};

// The last needs a depth of at least 1.
extern const Products products_portable, products_avx2, products_avx512;

}  // namespace ulpwise
