#include "oracle/judge/judge.hpp"

#include "oracle/budget/chip.hpp"
#include "oracle/judge/direction_test.hpp"
#include "oracle/judge/gpu_judge.hpp"
#include "oracle/judge/line_choice.hpp"
#include "oracle/numbers/load.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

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

}  // namespace

// One reference, under one degree of care.
class Judge::Look {
 public:
  Look(const Question& question, const Contract& contract, JudgeOptions options, bool looks_closely,
       bool keeps)
      : question_(question),
        contract_(contract),
        options_(std::move(options)),
        looks_closely_(looks_closely),
        keeps_(keeps) {}

  std::vector<Judgement> run(std::span<const Tensors> given) {
    std::vector<Tensors> answers(given.begin(), given.end());
    for (Tensors& outputs : answers) {
      for (auto& [name, tensor] : outputs) tensor = row_major(tensor);
    }
    std::set<std::int64_t> studied;
    std::vector<AnswerScore> scores = scores_of(answers, studied);
    std::vector<Judgement> judgements;
    for (std::size_t i = 0; i < scores.size(); ++i) {
      Judgement& judgement = judgements.emplace_back(
          Judgement{findings_of(scores[i], answers[i]), studied, std::move(scores[i].off)});
      for (const std::string& name : names_) {
        judgement.casts.push_back(blocks().cast_of(name));
        judgement.places_off.push_back(blocks().tally_of(scores[i], name).places_off());
      }
    }
    return judgements;
  }

  bool may_look_closer(std::string_view output) const {
    return blocks().operation().may_look_closer(output);
  }

 private:
  const BlockJudge& blocks() const { return on_gpu_ ? on_gpu_->study() : on_cpu_.value(); }

  Evaluation evaluation_for(std::span<const Tensors> answers, const JudgeOptions& options) const {
    const LineChoice choice(question_, answers, options);
    return {.contract = contract_,
            .choose = choice,
            .skips_lines = choice.share() < 1 || options.only_lines != nullptr,
            .looks_closely = looks_closely_};
  }

  std::vector<AnswerScore> scores_of(std::span<const Tensors> answers,
                                     std::set<std::int64_t>& studied) {
    const auto sample_directions = [&] {
      if (!directions_)
        directions_ =
            options_.only_lines == nullptr ? blocks().operation().directions() : DirectionSample{};
    };
    if (options_.gpu && options_.only_lines == nullptr && !on_cpu_) {
      try {
        // A GPU screens every line, whatever share was asked for.
        if (!on_gpu_)
          on_gpu_.emplace(question_, evaluation_for({}, {.seed = options_.seed}), options_, keeps_);
        return on_gpu_->scores_of(answers, studied, sample_directions);
      } catch (const gpu::Unfit& unfit) {
        why_on_cpu_ = unfit.what();
        on_gpu_.reset();
      }
    }
    if (!on_cpu_) {
      on_cpu_.emplace(question_, evaluation_for(keeps_ ? answers.first(0) : answers, options_),
                      options_, BlockJudge::Habits{.keeps_patches = keeps_});
    }
    std::vector<AnswerScore> scores = on_cpu_->scores_of(answers, studied);
    sample_directions();
    return scores;
  }

  Findings findings_of(AnswerScore& score, const Tensors& answer) const {
    const auto tally_of = [&](std::string_view name) -> const Tally& {
      return blocks().tally_of(score, name);
    };
    Findings findings{.contract = contract_};
    for (const std::string& name : names_) {
      test_directions(directions_.value(), answer.find(name)->second, blocks().cast_of(name),
                      findings.outputs.emplace_back(tally_of(name).findings(name)));
    }
    conclude(findings);
    if (!score.disagreement.empty())
      findings.conclusion.add(Outcome::inconclusive, score.disagreement);
    for (const OutputFindings& output : findings.outputs) {
      const Holding& holding = tally_of(output.name).holding();
      if (const auto reason = holding.blindness(output))
        findings.conclusion.add(Outcome::inconclusive, *reason);
      holding.add_remarks(output, findings);
    }
    std::ranges::copy(blocks().operation().notes(), std::back_inserter(findings.notes));
    add_notes(findings, options_);
    if (on_gpu_) findings.screened_on = options_.gpu->name();
    if (!why_on_cpu_.empty()) findings.notes.push_back("judged on the CPU, since " + why_on_cpu_);
    if (score.surveyed > 0) {
      findings.notes.emplace_back(
          "so many elements are wrong that their count and their map are estimates");
    }
    if (findings.outcome() != Outcome::fail) return findings;
    if (!score.disagreement.empty()) findings.notes.push_back(score.disagreement);
    for (OutputFindings& output : findings.outputs) tally_of(output.name).add_pictures(output);
    return findings;
  }

  const Question& question_;
  std::vector<std::string> names_ = question_.outputs();
  const Contract& contract_;
  JudgeOptions options_;
  bool looks_closely_, keeps_;
  std::optional<GpuJudge> on_gpu_;
  std::optional<BlockJudge> on_cpu_;
  std::string why_on_cpu_;
  std::optional<DirectionSample> directions_;
};

Judge::Judge(Question question, Contract contract, JudgeOptions options, bool keeps)
    : question_(std::move(question)),
      contract_(std::move(contract)),
      options_(std::move(options)),
      first_(std::make_unique<Look>(question_, contract_, options_, false, keeps)) {}

Judge::~Judge() = default;

// Whether a closer look could not excuse the failure. Its worst line decides, where it has one.
bool Judge::stands(const Judgement& failure, const Tensors& answer) const {
  JudgeOptions options = options_;
  for (const OutputFindings& output : failure.findings.outputs) {
    const bool fails = output.elements_off > 0 || output.budget_used() > 1;
    if (output.wrong_class > 0 || (fails && !first_->may_look_closer(output.name))) return true;
  }
  if (failure.off.empty() || options.only_lines != nullptr) return false;
  const ElementOff worst = std::ranges::max(failure.off, {}, &ElementOff::budget_used);
  const std::set line{worst.line_key};
  options.only_lines = &line;
  options.stops_early = true;
  return !Look(question_, contract_, options, true, false).run({&answer, 1}).front().off.empty();
}

std::vector<Judgement> Judge::judge_each(std::span<const Tensors> answers) {
  std::vector<Judgement> judgements = first_->run(answers);
  for (std::size_t i = 0; i < answers.size(); ++i) {
    if (judgements[i].findings.outcome() == Outcome::fail && !stands(judgements[i], answers[i]))
      judgements[i] = std::move(
          Look(question_, contract_, options_, true, false).run(answers.subspan(i, 1)).front());
  }
  return judgements;
}

Tensors outputs_of(const Question& question) {
  Tensors outputs;
  for (const std::string& name : question.outputs())
    outputs.emplace(name, question.problem().tensor(name));
  return outputs;
}

Judgement judge(const Question& question, const Contract& contract, const JudgeOptions& options) {
  const Tensors outputs = outputs_of(question);
  return std::move(Judge(question, contract, options).judge_each({&outputs, 1}).front());
}

}  // namespace ulpwise
