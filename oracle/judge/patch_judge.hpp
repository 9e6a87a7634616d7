// The element test of one patch. Elements that an estimate shows to be within budget pass at once;
// the rest get their full budget, and MPFR where fp64 leaves them open.
#pragma once

#include "oracle/judge/escalation.hpp"
#include "oracle/judge/judge.hpp"
#include "oracle/judge/tally.hpp"

namespace ulpwise {

class PatchJudge {
 public:
  // `output` is row-major.
  PatchJudge(const Patch& patch, const Tensor& output, const OutputCast& cast,
             const JudgeOptions& options, Escalation& escalation);

  void judge_into(Tally& tally, std::vector<ElementOff>& off);

 private:
  Comparison compare(std::int64_t row, std::int64_t column, double got);
  bool is_open(const Comparison& element, double radius) const;

  const Patch& patch_;
  const Tensor& output_;
  OutputCast cast_;
  const JudgeOptions& options_;
  Escalation& escalation_;
  double sigmas_;
  int close_failures_ = 0;
};

}  // namespace ulpwise
