// The matrix products' copy of Eigen needs AVX2, and this one must run on any CPU.
#include "oracle/numbers/normal_equations.hpp"

#define EIGEN_DONT_VECTORIZE
#define EIGEN_NO_DEBUG
#include <Eigen/Cholesky>

#include <numeric>

namespace ulpwise {

void NormalEquations::add(std::span<const double> slopes, double value, double weight) {
  for (std::size_t i = 0; i < slopes.size(); ++i) {
    for (std::size_t j = 0; j < slopes.size(); ++j)
      matrix_[i * slopes.size() + j] += weight * slopes[i] * slopes[j];
    right_[i] += weight * slopes[i] * value;
  }
  squares_ += weight * value * value;
}

std::vector<double> NormalEquations::solution() const {
  const auto count = std::ssize(right_);
  std::vector<double> matrix = matrix_, solution = right_;
  // A slight ridge keeps unknowns that act alike from growing without bound.
  for (std::ptrdiff_t i = 0; i < count; ++i) matrix[i * count + i] *= 1 + 1e-9;
  Eigen::Map<Eigen::VectorXd> unknowns(solution.data(), count);
  Eigen::LDLT<Eigen::MatrixXd>(Eigen::Map<Eigen::MatrixXd>(matrix.data(), count, count))
      .solveInPlace(unknowns);
  return solution;
}

double NormalEquations::share_explained_by(std::span<const double> solution) const {
  return std::inner_product(solution.begin(), solution.end(), right_.begin(), 0.0) / squares_;
}

}  // namespace ulpwise
