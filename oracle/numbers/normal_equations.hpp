// A small linear least-squares problem, which is given one observation at a time.
#pragma once

#include <span>
#include <vector>

namespace ulpwise {

class NormalEquations {
 public:
  explicit NormalEquations(std::size_t unknowns) : matrix_(unknowns * unknowns), right_(unknowns) {}

  // The sum of the unknowns times `slopes` should be `value`.
  void add(std::span<const double> slopes, double value, double weight = 1);
  // An unknown that no observation bears on is zero.
  std::vector<double> solution() const;
  // The share of the values' weighted squares that it accounts for.
  double share_explained_by(std::span<const double> solution) const;

 private:
  std::vector<double> matrix_, right_;
  double squares_ = 0;
};

}  // namespace ulpwise
