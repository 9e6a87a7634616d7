// Which lines are judged, and which of those also enter the aggregate and gain tests.
#pragma once

#include "oracle/judge/judge.hpp"
#include "oracle/operation.hpp"

namespace ulpwise {

class LineChoice {
 public:
  // The outputs are row-major.
  LineChoice(const Problem& problem, std::span<const Tensors> answers, const JudgeOptions& options);

  Care operator()(const Line& line, bool edge) const;
  double share() const { return share_; }

 private:
  bool looks_unwritten(const Line& line) const;

  JudgeOptions options_;
  double share_;
  double elements_;
  std::vector<Tensor> like_main_;  // The outputs that are indexed as the main one is.
};

}  // namespace ulpwise
