// Some rows and columns of one batch of a GEMM, through the epilogue:
//
//   t = alpha (the global scales) a_scale b_scale (a b) + beta c_scale c + bias
//   e = t e_scale        u = activation(t)        d = u d_scale
#pragma once

#include "oracle/gemm/arguments.hpp"
#include "oracle/gemm/dot_products.hpp"
#include "oracle/operation.hpp"

namespace ulpwise {

enum class Stage { e, u, d };

class GemmTile {
 public:
  GemmTile(const GemmArguments& arguments, const Arithmetic& arithmetic, std::int64_t batch,
           const ChosenRows& rows, Range columns);

  // i and j count within the tile.
  Bounded value(Stage stage, std::int64_t i, std::int64_t j) const;
  int sign(Stage stage, std::int64_t i, std::int64_t j) const;  // As in Expectation.
  Budget budget(Stage stage, std::int64_t i, std::int64_t j, bool close = false) const;
  // Empty where an activation, or any number that is not finite, is left to the formula.
  std::vector<Refined> refined(Stage stage, std::int64_t i) const;
  const Estimates& estimates(Stage stage);

 private:
  struct Inputs {
    double a_scale, b_scale, c, bias, e;
  };
  struct Parts {
    Bounded factor, product, from_c, t;
  };

  Inputs inputs_at(std::int64_t i, std::int64_t j) const;
  Parts parts(const Inputs& inputs, std::int64_t i, std::int64_t j) const;
  double scale_of(Stage stage) const;
  Bounded finish(Stage stage, Bounded t, double e) const;
  Budget budget_of_t(const Inputs& inputs, const Parts& parts, std::int64_t i, std::int64_t j,
                     bool close) const;
  // `inputs` has a row for each member of Inputs, and one for the floors from dequantising.
  void estimate_t(const Matrix& inputs, RowEstimates out) const;
  void estimate_whole_floors(const Matrix& inputs, std::span<const double> sums,
                             RowEstimates out) const;
  void estimate_row(Stage stage, const Matrix& inputs, std::int64_t i, RowEstimates out) const;

  const GemmArguments& arguments_;
  const Arithmetic& arithmetic_;
  Bounded common_factor_;  // alpha times the global scales.
  std::int64_t batch_;
  std::vector<std::int64_t> rows_;
  Range columns_;
  DotProducts dots_;
  std::map<Stage, Estimates> estimates_;
};

}  // namespace ulpwise
