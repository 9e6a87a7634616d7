// The GPU screens and the CPU decides. The CPU judges the lines that it would have studied anyway,
// and those that the screen leaves open, and holds the GPU's summaries of both against its own.
#pragma once

#include "oracle/gpu/screen.hpp"
#include "oracle/judge/block_judge.hpp"

namespace ulpwise {

class GpuJudge {
 public:
  // It refers to the question and the options. It and scores_of() throw gpu::Unfit.
  GpuJudge(const Question& question, Evaluation evaluation, const JudgeOptions& options,
           bool keeps);

  // As BlockJudge's. `meanwhile` is called while the GPU works, once study() is there.
  std::vector<AnswerScore> scores_of(std::span<const Tensors> answers,
                                     std::set<std::int64_t>& studied,
                                     const std::function<void()>& meanwhile);
  const BlockJudge& study() const { return study_.value(); }

 private:
  class Settlement;

  const Question& question_;
  Evaluation evaluation_;
  const JudgeOptions& options_;
  bool keeps_;
  gpu::ScreenOnGpu screen_;
  std::optional<BlockJudge> study_;
};

}  // namespace ulpwise
