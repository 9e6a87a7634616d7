// The element tests of the lines that an evaluation chooses, on the CPU, a block at a time.
#pragma once

#include "oracle/judge/patch_judge.hpp"

namespace ulpwise {

// Of one answer, over some blocks.
struct AnswerScore {
  std::map<std::string_view, Tally> tallies;
  std::vector<ElementOff> off;
  std::vector<JudgedLine> lines;                         // Where they are asked for.
  std::int64_t surveyed = 0;                             // Elements.
  std::vector<std::shared_ptr<const Operation>> owners;  // Of the names of budgets' terms.
  std::string disagreement;                              // Between a GPU and the CPU.

  void merge(const AnswerScore& other);
};

class BlockJudge {
 public:
  struct Habits {
    bool keeps_patches = false;  // For later answers.
    bool lists_lines = false;    // It then surveys none.
  };
  // It refers to the question and the options.
  BlockJudge(const Question& question, const Evaluation& evaluation, const JudgeOptions& options,
             Habits habits);

  // The outputs are row-major.
  std::vector<AnswerScore> scores_of(std::span<const Tensors> answers,
                                     std::set<std::int64_t>& studied);
  const Operation& operation() const { return *operation_; }
  OutputCast cast_of(std::string_view output) const;
  Tally& tally_of(AnswerScore& score, std::string_view output) const;

 private:
  struct BlockResult {
    std::int64_t block = 0;
    std::vector<AnswerScore> scores;
    std::vector<std::int64_t> studied_lines;
  };
  // The blocks with a survey are kept apart, since they may have to be judged again.
  struct AnswerTotal {
    AnswerScore exact, estimated;
    std::vector<std::int64_t> surveyed_blocks;
  };

  BlockResult judge_block(std::int64_t block, std::span<const Tensors> answers, bool may_survey);
  AnswerScore settled(AnswerTotal total, const Tensors& answer);

  const Question& question_;
  Contract contract_;
  const JudgeOptions& options_;
  Habits habits_;
  std::int64_t elements_ = 0;
  PreciseFormula precise_;
  std::unique_ptr<const RefinedFormula> refined_;
  std::shared_ptr<const Operation> operation_;
  std::vector<std::int64_t> blocks_;  // All but those that are known to have no line to judge.
  std::vector<std::optional<std::vector<Patch>>> kept_;
};

}  // namespace ulpwise
