// Takes single elements to MPFR, at rising precision. One object serves one thread.
#pragma once

#include <map>

#include "oracle/formula/precise.hpp"
#include "oracle/judge/output_cast.hpp"

namespace ulpwise {

class Escalation {
 public:
  explicit Escalation(const PreciseFormula& formula) : formula_(formula) {}

  Settled settle(std::string_view output, std::int64_t index, double tolerance);
  double round(std::string_view output, std::int64_t index, const OutputCast& cast);

 private:
  template <typename Decide>
  auto first_decision(std::string_view output, std::int64_t index, Decide decide);

  const PreciseFormula& formula_;
  std::map<int, PreciseOracle> by_bits_;
};

}  // namespace ulpwise
