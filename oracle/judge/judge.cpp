#include "oracle/judge/judge.hpp"

#include "oracle/budget/chip.hpp"
#include "oracle/judge/direction_test.hpp"
#include "oracle/judge/in_fp32.hpp"
#include "oracle/judge/line_choice.hpp"
#include "oracle/judge/patch_judge.hpp"
#include "oracle/numbers/load.hpp"
#include "oracle/parallel.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

// A failure that strains no more elements than this, or one in so many, is counted exactly.
constexpr std::int64_t least_surveyed = 1 << 17;
constexpr std::int64_t sparse_failure = 32;

// Of one answer, over some blocks.
struct AnswerScore {
  std::map<std::string_view, Tally> tallies;
  std::vector<ElementOff> off;
  std::int64_t surveyed = 0;  // Elements.

  void merge(const AnswerScore& other) {
    for (const auto& [name, tally] : other.tallies) {
      if (const auto [entry, is_new] = tallies.try_emplace(name, tally); !is_new)
        entry->second.merge(tally);
    }
    off.insert(off.end(), other.off.begin(), other.off.end());
    surveyed += other.surveyed;
  }
};

// The blocks with a survey are kept apart, since they may have to be judged again.
struct AnswerTotal {
  AnswerScore exact, estimated;
  std::vector<std::int64_t> surveyed_blocks;
};

struct BlockResult {
  std::int64_t block = 0;
  std::vector<AnswerScore> scores;
  std::vector<std::int64_t> studied_lines;
};

void conclude(Findings& findings) {
  double elements = 0, judged = 0, off = 0;
  for (const OutputFindings& output : findings.outputs) {
    findings.budget_used = std::max(findings.budget_used, output.budget_used());
    double size = 1;
    for (const std::int64_t extent : output.shape) size *= static_cast<double>(extent);
    elements += size;
    judged += static_cast<double>(output.elements);
    off += static_cast<double>(output.elements_off);
  }
  if (elements > 0) findings.coverage = judged / elements;
  if (off > 0 || findings.budget_used > 1) {
    findings.conclusion.add(Outcome::fail);
  } else if (judged == 0) {
    findings.conclusion.add(Outcome::inconclusive, "the outputs have no elements");
  } else {
    findings.conclusion.add(Outcome::pass);
  }
}

void add_notes(Findings& findings, const JudgeOptions& options) {
  if (const std::string& arch = findings.contract.arch();
      !arch.empty() && !chip_named(arch).modelled) {
    findings.notes.push_back(fmt::format(
        "{} has no published or measured model of its matrix unit; the default one was assumed",
        arch));
  }
  if (options.precision == Precision::fp32) {
    findings.notes.emplace_back(
        "judged against an fp32 reference, whose own error counts as the kernel's");
  }
  if (findings.coverage < 1 && options.only_lines == nullptr) {
    findings.notes.push_back(fmt::format(
        "{:.3g}% of the elements were judged; the rest {}", 100 * findings.coverage,
        options.sample < 1 ? "were scanned for NaN and unwritten rows" : "belong to no sequence"));
  }
}

class Judge {
 public:
  Judge(const Question& question, std::span<const Tensors> answers, const Contract& contract,
        const JudgeOptions& options, bool looks_closely)
      : names_(question.outputs()),
        answers_(answers.begin(), answers.end()),
        contract_(contract),
        options_(options),
        precise_(precise_formula_of(question)) {
    for (Tensors& outputs : answers_) {
      for (auto& [name, tensor] : outputs) tensor = row_major(tensor);
    }
    const LineChoice choice(question, answers_, options);
    const Evaluation evaluation{.contract = contract,
                                .choose = choice,
                                .skips_lines = choice.share() < 1 || options.only_lines != nullptr,
                                .looks_closely = looks_closely};
    operation_ = options.precision == Precision::fp32 ? make_operation_in_fp32(question, evaluation)
                                                      : make_operation(question, evaluation);
    if (options.precision == Precision::fp64) refined_ = RefinedFormula::of(question);
  }

  std::vector<Judgement> run() const {
    std::vector<AnswerTotal> totals(answers_.size());
    std::set<std::int64_t> studied;
    const bool is_large = !answers_.empty() && elements() > least_surveyed;
    map_then_fold(
        operation_->block_count(),
        [&](std::int64_t block) { return judge_block(block, answers_, is_large); },
        [&](const BlockResult& result) {
          studied.insert(result.studied_lines.begin(), result.studied_lines.end());
          for (std::size_t i = 0; i < totals.size(); ++i) {
            const AnswerScore& score = result.scores[i];
            (score.surveyed > 0 ? totals[i].estimated : totals[i].exact).merge(score);
            if (score.surveyed > 0) totals[i].surveyed_blocks.push_back(result.block);
          }
        });

    const DirectionSample directions =
        options_.only_lines == nullptr ? operation_->directions() : DirectionSample{};
    std::vector<Judgement> judgements;
    for (std::size_t i = 0; i < totals.size(); ++i) {
      AnswerScore score = settled(std::move(totals[i]), answers_[i]);
      Judgement& judgement = judgements.emplace_back(
          Judgement{findings_of(score, answers_[i], directions), studied, std::move(score.off)});
      for (const std::string& name : names_) {
        judgement.casts.push_back(cast_of(name));
        judgement.places_off.push_back(tally_of(score, name).places_off());
      }
    }
    return judgements;
  }

  bool may_look_closer(std::string_view output) const {
    return operation_->may_look_closer(output);
  }

 private:
  std::int64_t elements() const {
    std::int64_t count = 0;
    for (const auto& [name, output] : answers_.front()) count += output.size();
    return count;
  }

  // A survey stands only where the verdict is a failure without it, and a wide one.
  AnswerScore settled(AnswerTotal total, const Tensors& answer) const {
    const double judged = options_.sample * static_cast<double>(elements());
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

  Findings findings_of(AnswerScore& score, const Tensors& answer,
                       const DirectionSample& directions) const {
    Findings findings{.contract = contract_};
    for (const std::string& name : names_) {
      test_directions(directions, answer.find(name)->second, cast_of(name),
                      findings.outputs.emplace_back(tally_of(score, name).findings(name)));
    }
    conclude(findings);
    for (const OutputFindings& output : findings.outputs) {
      const Holding& holding = tally_of(score, output.name).holding();
      if (const auto reason = holding.blindness(output))
        findings.conclusion.add(Outcome::inconclusive, *reason);
      holding.add_remarks(output, findings);
    }
    std::ranges::copy(operation_->notes(), std::back_inserter(findings.notes));
    add_notes(findings, options_);
    if (score.surveyed > 0) {
      findings.notes.emplace_back(
          "the failure is certain, and so wide that the count and map of what is off are "
          "estimates");
    }
    for (OutputFindings& output : findings.outputs) {
      if (findings.outcome() == Outcome::fail) tally_of(score, output.name).add_pictures(output);
    }
    return findings;
  }

  OutputCast cast_of(std::string_view output) const {
    return {.format = format_of(answers_.front().find(output)->second.type()),
            .saturates = operation_->saturates(output),
            .may_truncate = contract_.has("truncated-output"),
            .may_flush = contract_.has("flush-subnormals"),
            .may_round_ties_away = contract_.has("ties-away")};
  }

  Tally& tally_of(AnswerScore& score, std::string_view output) const {
    return score.tallies.try_emplace(output, answers_.front().find(output)->second, cast_of(output))
        .first->second;
  }

  BlockResult judge_block(std::int64_t block, std::span<const Tensors> answers,
                          bool may_survey) const {
    BlockResult result{.block = block, .scores = std::vector<AnswerScore>(answers.size())};
    Escalation escalation(precise_, refined_.get());
    for (const Patch& patch : operation_->evaluate(block)) {
      if (patch.lines.empty() || patch.lines.front().count == 0) continue;
      escalation.turn_to(patch);
      for (const Line& line : patch.lines) {
        if (line.care == Care::study && line.key >= 0) result.studied_lines.push_back(line.key);
      }
      for (std::size_t i = 0; i < answers.size(); ++i) {
        AnswerScore& score = result.scores[i];
        const Tensor& got = answers[i].find(patch.output)->second;
        const OutputCast cast = cast_of(patch.output);
        score.surveyed += PatchJudge(patch, got, cast, options_, escalation)
                              .judge_into(tally_of(score, patch.output), score.off, may_survey);
      }
    }
    return result;
  }

  std::vector<std::string> names_;
  std::vector<Tensors> answers_;
  const Contract& contract_;
  const JudgeOptions& options_;
  PreciseFormula precise_;
  std::unique_ptr<const RefinedFormula> refined_;
  std::unique_ptr<Operation> operation_;
};

// Whether a closer look could not excuse the failure. Its worst line decides, where it has one.
bool stands(const Judgement& failure, const Judge& first, const Question& question,
            const Tensors& answer, JudgeOptions options) {
  for (const OutputFindings& output : failure.findings.outputs) {
    const bool fails = output.elements_off > 0 || output.budget_used() > 1;
    if (output.wrong_class > 0 || (fails && !first.may_look_closer(output.name))) return true;
  }
  if (failure.off.empty() || options.only_lines != nullptr) return false;
  const ElementOff worst = std::ranges::max(failure.off, {}, &ElementOff::budget_used);
  // Errors that are all alike exceed independent ones by the root of their number at most.
  if (worst.budget_used > std::sqrt(max_reduction) && std::isfinite(worst.budget_used)) return true;
  const std::set line{worst.line_key};
  options.only_lines = &line;
  options.stops_early = true;
  return !Judge(question, {&answer, 1}, failure.findings.contract, options, true)
              .run()
              .front()
              .off.empty();
}

}  // namespace

Tensors outputs_of(const Question& question) {
  Tensors outputs;
  for (const std::string& name : question.outputs())
    outputs.emplace(name, question.problem().tensor(name));
  return outputs;
}

std::vector<Judgement> judge_each(const Question& question, std::span<const Tensors> answers,
                                  const Contract& contract, const JudgeOptions& options) {
  const Judge first(question, answers, contract, options, false);
  std::vector<Judgement> judgements = first.run();
  for (std::size_t i = 0; i < answers.size(); ++i) {
    if (judgements[i].findings.outcome() == Outcome::fail &&
        !stands(judgements[i], first, question, answers[i], options))
      judgements[i] =
          std::move(Judge(question, answers.subspan(i, 1), contract, options, true).run().front());
  }
  return judgements;
}

Judgement judge(const Question& question, const Contract& contract, const JudgeOptions& options) {
  const Tensors outputs = outputs_of(question);
  return std::move(judge_each(question, {&outputs, 1}, contract, options).front());
}

}  // namespace ulpwise
