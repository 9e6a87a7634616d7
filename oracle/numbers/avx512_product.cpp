// The matrix product with AVX-512. Eigen 3.4 keeps 12 sums in the 32 registers, and packs both
// operands. With 24, and A read in place, an Ice Lake core does 90 GFLOP/s in fp64 and not 68.
#include <cstring>

#include "oracle/numbers/panel.hpp"
#include "oracle/vectorised.hpp"

namespace ulpwise {
namespace {

constexpr std::int64_t vector_bytes = 64, strip_vectors = 4, rows_at_once = 6;
constexpr std::int64_t strip_depth = 128;  // 32 KB, for the first cache.

// Of this file alone, as panel.hpp explains.
std::int64_t lesser(std::int64_t left, std::int64_t right) { return left < right ? left : right; }

// A few columns of B over a run of the depth, with zeros past the last column.
template <typename T>
class Strip {
 public:
  static constexpr std::int64_t lanes = vector_bytes / sizeof(T), width = strip_vectors * lanes;

  Strip(Panel<const T> b, bool is_transposed, std::int64_t step, std::int64_t column)
      : step_(step),
        column_(column),
        depth_(lesser(strip_depth, (is_transposed ? b.columns : b.rows) - step)),
        columns_(lesser(width, (is_transposed ? b.rows : b.columns) - column)) {
    if (columns_ < width) std::memset(values_, 0, sizeof values_);
    for (std::int64_t k = 0; k < depth_; ++k) {
      if (is_transposed) {
        for (std::int64_t j = 0; j < columns_; ++j)
          values_[k][j] = b.data[(column + j) * b.columns + step + k];
      } else if (const T* row = b.data + (step + k) * b.columns + column; columns_ == width) {
        std::memcpy(values_[k], row, sizeof values_[k]);
      } else {
        std::memcpy(values_[k], row, columns_ * sizeof(T));
      }
    }
  }

  // For the rows from `first` on. Past the last row, it is computed again and dropped.
  void multiply(Panel<const T> a, std::int64_t first, Panel<T> out, bool adds) const {
    const T* rows[rows_at_once];
    ULPWISE_WHOLE_ROW
    for (std::int64_t i = 0; i < rows_at_once; ++i)
      rows[i] = a.data + lesser(first + i, a.rows - 1) * a.columns + step_;
    Vector sums[rows_at_once][strip_vectors] = {};
    for (std::int64_t k = 0; k < depth_; ++k) {
      ULPWISE_WHOLE_ROW
      for (std::int64_t i = 0; i < rows_at_once; ++i) {
        ULPWISE_WHOLE_ROW
        for (std::int64_t v = 0; v < strip_vectors; ++v)
          sums[i][v] += rows[i][k] * vector_at(&values_[k][v * lanes]);
      }
    }
    ULPWISE_WHOLE_ROW
    for (std::int64_t i = 0; i < rows_at_once; ++i) {
      if (first + i >= a.rows) break;
      T* row = out.data + (first + i) * out.columns + column_;
      ULPWISE_WHOLE_ROW
      for (std::int64_t v = 0; v < strip_vectors; ++v)
        store(sums[i][v], row + v * lanes, columns_ - v * lanes, adds);
    }
  }

 private:
  using Vector [[gnu::vector_size(vector_bytes)]] = T;

  static Vector vector_at(const T* first) {
    Vector vector;
    std::memcpy(&vector, first, sizeof vector);
    return vector;
  }

  static void store(Vector sum, T* out, std::int64_t room, bool adds) {
    if (room >= lanes) {
      if (adds) sum += vector_at(out);
      std::memcpy(out, &sum, sizeof sum);
      return;
    }
    for (std::int64_t j = 0; j < room; ++j) out[j] = adds ? out[j] + sum[j] : sum[j];
  }

  alignas(vector_bytes) T values_[strip_depth][width];
  std::int64_t step_, column_, depth_, columns_;
};

template <typename T>
void multiply(Panel<const T> a, Panel<const T> b, Panel<T> out, Product form) {
  for (std::int64_t step = 0; step < a.columns; step += strip_depth) {
    for (std::int64_t column = 0; column < out.columns; column += Strip<T>::width) {
      const Strip<T> strip(b, form == Product::assign_transposed, step, column);
      for (std::int64_t first = 0; first < a.rows; first += rows_at_once)
        strip.multiply(a, first, out, form == Product::add || step > 0);
    }
  }
}

}  // namespace

const Products products_avx512{multiply<double>, multiply<float>};

}  // namespace ulpwise
