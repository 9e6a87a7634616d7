// The build defines ULPWISE_PRODUCTS, and renames Eigen's namespace, for each vector width.
// Threads take whole blocks, so that no sum depends on how many there are.
#define EIGEN_DONT_PARALLELIZE
#define EIGEN_NO_DEBUG
#include <Eigen/Core>

#include "oracle/numbers/panel.hpp"

namespace ulpwise {
namespace {

template <typename T>
void multiply(Panel<const T> a, Panel<const T> b, Panel<T> out, Product form) {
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
}

}  // namespace

const Products ULPWISE_PRODUCTS{multiply<double>, multiply<float>};

}  // namespace ulpwise
