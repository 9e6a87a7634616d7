#include "oracle/judge/block_judge.hpp"

#include <numeric>

#include "oracle/judge/in_fp32.hpp"
#include "oracle/parallel.hpp"

namespace ulpwise {
namespace {

// A failure that strains no more elements than this, or one in so many, is counted exactly.
constexpr std::int64_t least_surveyed = 1 << 17;
constexpr std::int64_t sparse_failure = 32;

// In blocks. Beside a GPU few have a line to judge, and a small batch would leave cores idle.
constexpr std::int64_t dense_batch = 512, sparse_batch = 1 << 15;

}  // namespace

void AnswerScore::merge(const AnswerScore& other) {
  for (const auto& [name, tally] : other.tallies) {
    if (const auto [entry, is_new] = tallies.try_emplace(name, tally); !is_new)
      entry->second.merge(tally);
  }
  off.insert(off.end(), other.off.begin(), other.off.end());
  lines.insert(lines.end(), other.lines.begin(), other.lines.end());
  owners.insert(owners.end(), other.owners.begin(), other.owners.end());
  surveyed += other.surveyed;
}

BlockJudge::BlockJudge(const Question& question, const Evaluation& evaluation,
                       const JudgeOptions& options, Habits habits)
    : question_(question),
      contract_(evaluation.contract),
      options_(options),
      habits_(habits),
      precise_(precise_formula_of(question)),
      operation_(options.precision == Precision::fp32 ? make_operation_in_fp32(question, evaluation)
                                                      : make_operation(question, evaluation)),
      blocks_(operation_->block_count()),
      kept_(habits.keeps_patches ? blocks_.size() : 0) {
  std::iota(blocks_.begin(), blocks_.end(), 0);
  for (const std::string& name : question.outputs())
    elements_ += question.problem().tensor(name).size();
  if (options.precision == Precision::fp64) refined_ = RefinedFormula::of(question);
}

std::vector<AnswerScore> BlockJudge::scores_of(std::span<const Tensors> answers,
                                               std::set<std::int64_t>& studied) {
  std::vector<AnswerTotal> totals(answers.size());
  const bool may_survey = elements_ > least_surveyed && !habits_.lists_lines;
  map_then_fold(
      std::ssize(blocks_),
      [&](std::int64_t i) { return judge_block(blocks_[i], answers, may_survey); },
      [&](const BlockResult& result) {
        studied.insert(result.studied_lines.begin(), result.studied_lines.end());
        for (std::size_t i = 0; i < result.scores.size(); ++i) {
          const AnswerScore& score = result.scores[i];
          (score.surveyed > 0 ? totals[i].estimated : totals[i].exact).merge(score);
          if (score.surveyed > 0) totals[i].surveyed_blocks.push_back(result.block);
        }
      },
      habits_.lists_lines ? sparse_batch : dense_batch);
  if (habits_.keeps_patches)
    std::erase_if(blocks_, [&](std::int64_t block) { return kept_[block].value().empty(); });
  std::vector<AnswerScore> scores;
  scores.reserve(totals.size());
  for (std::size_t i = 0; i < totals.size(); ++i)
    scores.emplace_back(settled(std::move(totals[i]), answers[i])).owners = {operation_};
  return scores;
}

// A survey stands only where the verdict is a failure without it, and a wide one.
AnswerScore BlockJudge::settled(AnswerTotal total, const Tensors& answer) {
  const double judged = options_.sample * static_cast<double>(elements_);
  if (const std::int64_t surveyed = total.estimated.surveyed;
      surveyed > least_surveyed && static_cast<double>(surveyed * sparse_failure) > judged) {
    AnswerScore whole = total.exact;
    whole.merge(total.estimated);
    if (!whole.off.empty()) return whole;
  }
  map_then_fold(
      std::ssize(total.surveyed_blocks),
      [&](std::int64_t i) {
        return judge_block(total.surveyed_blocks[i], {&answer, 1}, false);
      },
      [&](const BlockResult& result) { total.exact.merge(result.scores.front()); });
  return std::move(total.exact);
}

OutputCast BlockJudge::cast_of(std::string_view output) const {
  return {.format = format_of(question_.problem().tensor(output).type()),
          .saturates = operation_->saturates(output),
          .may_truncate = contract_.has("truncated-output"),
          .may_flush = contract_.has("flush-subnormals"),
          .may_round_ties_away = contract_.has("ties-away")};
}

Tally& BlockJudge::tally_of(AnswerScore& score, std::string_view output) const {
  const auto& [name, tensor] = *question_.problem().tensors().find(output);
  return score.tallies.try_emplace(name, tensor, cast_of(output)).first->second;
}

BlockJudge::BlockResult BlockJudge::judge_block(std::int64_t block,
                                                std::span<const Tensors> answers, bool may_survey) {
  std::optional<std::vector<Patch>> own;
  std::optional<std::vector<Patch>>& patches = habits_.keeps_patches ? kept_[block] : own;
  if (!patches) patches = operation_->evaluate(block);
  if (patches->empty()) return {};
  BlockResult result{.block = block, .scores = std::vector<AnswerScore>(answers.size())};
  Escalation escalation(precise_, refined_.get());
  for (const Patch& patch : *patches) {
    if (patch.lines.empty() || patch.lines.front().count == 0) continue;
    escalation.turn_to(patch);
    for (const Line& line : patch.lines) {
      if (line.care == Care::study && line.key >= 0) result.studied_lines.push_back(line.key);
    }
    for (std::size_t i = 0; i < answers.size(); ++i) {
      AnswerScore& score = result.scores[i];
      const Tensor& got = answers[i].find(patch.output)->second;
      score.surveyed += PatchJudge(patch, got, cast_of(patch.output), options_, escalation,
                                   habits_.lists_lines ? &score.lines : nullptr)
                            .judge_into(tally_of(score, patch.output), score.off, may_survey);
    }
  }
  if (habits_.keeps_patches) patches->front().shed();
  return result;
}

}  // namespace ulpwise
