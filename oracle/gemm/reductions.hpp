// The outputs of a GEMM that gather many elements: the bias gradient and amax.
#pragma once

#include "oracle/gemm/tile.hpp"

namespace ulpwise {

class GemmReductions {
 public:
  GemmReductions(const GemmArguments& arguments, const Arithmetic& arithmetic)
      : arguments_(arguments), arithmetic_(arithmetic) {}

  std::int64_t bias_grad_length() const {
    return arguments_.bias_grad_along_m() ? arguments_.m : arguments_.n;
  }
  std::vector<Expectation> bias_grad(std::int64_t batch, Range entries) const;

  // NaN is passed over.
  Expectation amax() const;

 private:
  // Calls visit(tile, i, j, cell) on that part of d.
  template <typename Visit>
  void for_each_cell(std::int64_t batch, Range rows, Range columns, Visit visit) const;
  std::vector<double> operand_line(std::int64_t batch, std::int64_t entry) const;

  const GemmArguments& arguments_;
  const Arithmetic& arithmetic_;
};

}  // namespace ulpwise
