// Takes single elements to MPFR, at rising precision. One object serves one thread.
#pragma once

#include <map>

#include "oracle/judge/output_cast.hpp"
#include "oracle/operation.hpp"

namespace ulpwise {

class Escalation {
 public:
  explicit Escalation(const Operation& operation) : operation_(operation) {}

  Settled settle(std::string_view output, std::int64_t index, double tolerance);
  double round(std::string_view output, std::int64_t index, const OutputCast& cast);

 private:
  template <typename Decide>
  auto first_decision(std::string_view output, std::int64_t index, Decide decide);

  const Operation& operation_;
  std::map<int, PreciseOracle> by_bits_;
};

}  // namespace ulpwise
