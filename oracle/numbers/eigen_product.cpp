// The build renames Eigen's namespace, since a user's own copy may be for other vectors.
// Threads take whole blocks, so that no sum depends on how many there are.
#define EIGEN_DONT_PARALLELIZE
#define EIGEN_NO_DEBUG
#include <Eigen/Core>

#include "oracle/numbers/panel.hpp"

namespace ulpwise {
namespace {

template <typename T>
void multiply(Panel<const T> a, Panel<const T> b, Panel<T> out, Product form,
              Extremes<T> extremes) {
  using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  const Eigen::Map<const Matrix> left(a.data, a.rows, a.columns);
  const Eigen::Map<const Matrix> right(b.data, b.rows, b.columns);
  Eigen::Map<Matrix> result(out.data, out.rows, out.columns);
  if (form == Product::assign || form == Product::assign_transposed) result.setZero();
  const auto add = [&](const auto& matrix) {
    // For so few rows, packing the matrix would cost more than reading it again.
    if (a.rows >= 4) return static_cast<void>(result.noalias() += left * matrix);
    for (std::int64_t i = 0; i < a.rows; ++i) result.row(i).noalias() += left.row(i) * matrix;
  };
  form >= Product::assign_transposed ? add(right.transpose()) : add(right.leftCols(out.columns));
  if (extremes.lowest == nullptr) return;
  Eigen::Map<Matrix> lowest(extremes.lowest, out.rows, out.columns);
  Eigen::Map<Matrix> highest(extremes.highest, out.rows, out.columns);
  lowest = lowest.cwiseMin(result);
  highest = highest.cwiseMax(result);
}

}  // namespace

const Products ULPWISE_PRODUCTS{multiply<double>, multiply<float>};

}  // namespace ulpwise
