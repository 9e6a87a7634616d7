// One element of a formula in MPFR, from only the elements that it depends on.
#pragma once

#include "oracle/formula/program.hpp"
#include "oracle/operation.hpp"

namespace ulpwise::engine {

// Its oracles share the sums that they have worked out, since many elements need the same ones.
class PreciseProgram {
 public:
  explicit PreciseProgram(std::shared_ptr<const Program> program);
  PreciseOracle oracle(int bits) const;

 private:
  struct Shared;
  class Walk;
  std::shared_ptr<Shared> shared_;
};

}  // namespace ulpwise::engine
