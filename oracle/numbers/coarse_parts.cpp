#include "oracle/numbers/coarse_parts.hpp"

#include "device/vectorised.hpp"

namespace ulpwise {

ULPWISE_VECTORISED void split_run(std::span<const double> run, double split, double* coarse,
                                  double* rest) {
#pragma omp simd
  for (std::size_t i = 0; i < run.size(); ++i) {
    coarse[i] = (run[i] + split) - split;
    rest[i] = run[i] - coarse[i];
  }
}

ULPWISE_VECTORISED void split_each(std::span<const double> run, const double* splits,
                                   double* coarse, double* rest) {
#pragma omp simd
  for (std::size_t i = 0; i < run.size(); ++i) {
    coarse[i] = (run[i] + splits[i]) - splits[i];
    rest[i] = run[i] - coarse[i];
  }
}

}  // namespace ulpwise
