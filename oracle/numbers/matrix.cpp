#include "oracle/numbers/matrix.hpp"

// Threads take whole blocks, so that no sum depends on how many there are.
#define EIGEN_DONT_PARALLELIZE
#include <Eigen/Core>
#include <cstring>

namespace ulpwise {
namespace {

template <typename Scalar>
using RowMajor = Eigen::Matrix<Scalar, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

template <typename Code>
void load_codes(const Tensor& tensor, std::int64_t offset, std::int64_t stride,
                std::span<double> out) {
  for (double& value : out) {
    Code code = 0;
    std::memcpy(&code, tensor.data() + offset * std::int64_t{sizeof code}, sizeof code);
    value = decode(tensor.type(), code);
    offset += stride;
  }
}

}  // namespace

Matrix product(const Matrix& a, const Matrix& b, Range inner, Working working) {
  using View = Eigen::Map<const RowMajor<double>>;
  Matrix result(a.rows(), b.columns());
  if (inner.count == 0 || result.values().empty()) return result;
  const auto left = View(a.values().data(), a.rows(), a.columns()).middleCols(inner.first, inner.count);
  const auto right = View(b.values().data(), b.rows(), b.columns()).middleRows(inner.first, inner.count);
  Eigen::Map<RowMajor<double>> out(result.values().data(), result.rows(), result.columns());
  if (working.fp32) {
    const RowMajor<float> narrow_left = left.cast<float>();
    const RowMajor<float> narrow_right = right.cast<float>();
    const RowMajor<float> narrow = narrow_left * narrow_right;
    out = narrow.cast<double>();
  } else {
    out.noalias() = left * right;
  }
  return result;
}

Matrix transposed(const Matrix& matrix) {
  Matrix result(matrix.columns(), matrix.rows());
  for (std::int64_t i = 0; i < matrix.rows(); ++i) {
    for (std::int64_t j = 0; j < matrix.columns(); ++j) result(j, i) = matrix(i, j);
  }
  return result;
}

void load(const Tensor& tensor, std::int64_t offset, std::int64_t stride, std::span<double> out) {
  switch (bytes_per_element(tensor.type())) {
    case 1: return load_codes<std::uint8_t>(tensor, offset, stride, out);
    case 2: return load_codes<std::uint16_t>(tensor, offset, stride, out);
    case 4: return load_codes<std::uint32_t>(tensor, offset, stride, out);
    default: return load_codes<std::uint64_t>(tensor, offset, stride, out);
  }
}

double load(const Tensor& tensor, std::int64_t offset) {
  double value = 0;
  load(tensor, offset, 0, {&value, 1});
  return value;
}

}  // namespace ulpwise
