// A row-major block of doubles. Its product is Eigen's, whose headers stay in matrix.cpp.
#pragma once

#include <ulpwise/tensor.hpp>

#include <span>
#include <vector>

#include "oracle/numbers/bounded.hpp"

namespace ulpwise {

class Matrix {
 public:
  Matrix() = default;
  Matrix(std::int64_t rows, std::int64_t columns, double value = 0)
      : rows_(rows), columns_(columns), values_(rows * columns, value) {}

  std::int64_t rows() const { return rows_; }
  std::int64_t columns() const { return columns_; }
  double& operator()(std::int64_t i, std::int64_t j) { return values_[i * columns_ + j]; }
  double operator()(std::int64_t i, std::int64_t j) const { return values_[i * columns_ + j]; }
  std::span<double> values() { return values_; }
  std::span<const double> values() const { return values_; }
  std::span<double> row(std::int64_t i) { return values().subspan(i * columns_, columns_); }
  std::span<const double> row(std::int64_t i) const { return values().subspan(i * columns_, columns_); }

  template <typename Function>
  Matrix mapped(Function function) const {
    Matrix result = *this;
    for (double& value : result.values_) value = function(value);
    return result;
  }

 private:
  std::int64_t rows_ = 0;
  std::int64_t columns_ = 0;
  std::vector<double> values_;
};

struct Range {
  std::int64_t first = 0;
  std::int64_t count = 0;

  std::int64_t end() const { return first + count; }
  // Piece number `index` when `total` is cut into pieces of `size`.
  static Range piece(std::int64_t index, std::int64_t size, std::int64_t total) {
    return {index * size, std::clamp<std::int64_t>(total - index * size, 0, size)};
  }
};

// a * b over the part `inner` of their shared axis, on the calling thread.
Matrix product(const Matrix& a, const Matrix& b, Range inner, Working working = {});
Matrix transposed(const Matrix& matrix);

// The element `offset` places after the tensor's first.
double load(const Tensor& tensor, std::int64_t offset);
// Fills `out` from `offset` on, in steps of `stride`.
void load(const Tensor& tensor, std::int64_t offset, std::int64_t stride, std::span<double> out);

}  // namespace ulpwise
