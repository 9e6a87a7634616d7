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
  if (form != Product::add) result.setZero();
  if (form == Product::assign_transposed) {
    result.noalias() += left * right.transpose();
  } else {
    result.noalias() += left * right;
  }
  if (extremes.lowest == nullptr) return;
  Eigen::Map<Matrix> lowest(extremes.lowest, out.rows, out.columns);
  Eigen::Map<Matrix> highest(extremes.highest, out.rows, out.columns);
  lowest = lowest.cwiseMin(result);
  highest = highest.cwiseMax(result);
}

}  // namespace

const Products ULPWISE_PRODUCTS{multiply<double>, multiply<float>};

}  // namespace ulpwise
