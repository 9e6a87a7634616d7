// A step's *residual* is what its fp64 value lacks of the true one. The two together are good to
// some 62 bits, which is enough to judge most elements of an fp64 output without MPFR.
#pragma once

#include "oracle/formula/values.hpp"

namespace ulpwise::engine {

class TileResiduals {
 public:
  // `values` are in plain fp64. It sets their radii, which then hold around value plus residual.
  explicit TileResiduals(TileValues& values);
  // After its value.
  void compute(int step);

  std::vector<Array> residual;  // By step.

 private:
  void compute_elementwise(int index);
  void compute_sum(int index);
  void compute_scan(int index);
  void compute_max(int index);
  void compute_dot(int index);

  TileValues& values_;
  const Box& box_;
};

}  // namespace ulpwise::engine
