// Which lines are judged, and which of those also enter the aggregate and gain tests.
#pragma once

#include "oracle/judge/judge.hpp"
#include "oracle/operation.hpp"

namespace ulpwise {

class LineChoice {
 public:
  // The outputs are row-major.
  LineChoice(const Question& question, std::span<const Tensors> answers,
             const JudgeOptions& options);

  Care operator()(const Line& line, bool edge) const;
  double share() const { return share_; }

 private:
  bool looks_unwritten(const Line& line) const;

  JudgeOptions options_;
  double share_;
  // By Line::output. The empty name has the first output's size, and all outputs of its shape.
  std::map<std::string, double, std::less<>> sizes_;
  std::multimap<std::string, Tensor, std::less<>> scanned_;
};

}  // namespace ulpwise
