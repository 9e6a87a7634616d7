// Where fp64 is not enough: residuals for whole lines of an fp64 output, and MPFR at rising
// precision for single elements. One object serves one thread.
#pragma once

#include <map>

#include "oracle/formula/precise.hpp"
#include "oracle/judge/output_cast.hpp"
#include "oracle/judge/refinement.hpp"

namespace ulpwise {

class Escalation {
 public:
  // `refined` may be null.
  Escalation(const PreciseFormula& formula, const RefinedFormula* refined) : formula_(formula) {
    if (refined != nullptr) refinement_.emplace(*refined);
  }

  bool refines(const OutputCast& cast) const { return refinement_ && cast.format.bits() == 64; }
  void turn_to(const Patch& patch);
  // For a row of that patch. Valid until the next call.
  std::span<const Refined> refined(std::int64_t row);
  Settled settle(std::string_view output, std::int64_t index, double tolerance);
  double round(std::string_view output, std::int64_t index, const OutputCast& cast);

 private:
  template <typename Decide>
  auto first_decision(std::string_view output, std::int64_t index, Decide decide);

  const PreciseFormula& formula_;
  std::map<int, PreciseOracle> by_bits_;
  const Patch* patch_ = nullptr;
  std::int64_t refined_row_ = -1;
  std::vector<Refined> refined_;
  std::optional<Refinement> refinement_;
};

}  // namespace ulpwise
