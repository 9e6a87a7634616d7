// One element of a formula in MPFR, from only the elements that it depends on.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

namespace ulpwise {

class Formula;
struct Precise;

// Encloses one element. It keeps state between calls, so it serves one thread.
using PreciseOracle = std::function<Precise(std::string_view output, std::int64_t index)>;

// Its oracles share the sums that they have worked out, since many elements need the same ones.
class PreciseFormula {
 public:
  // Most checks never need MPFR, so the formula is made when the first oracle is.
  explicit PreciseFormula(std::function<Formula()> formula);
  PreciseOracle oracle(int bits) const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace ulpwise
