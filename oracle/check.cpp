#include "oracle/check.hpp"

#include <ulpwise/formula.hpp>

#include "oracle/diagnosis/diagnosis.hpp"
#include "oracle/judge/judge.hpp"
#include "oracle/judge/tolerance.hpp"
#include "oracle/other_conventions.hpp"
#include "oracle/problem/remote.hpp"
#include "oracle/problem/shape.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

// In elements of all the tensors. The CPU's sample of a smaller problem is much of it.
constexpr std::int64_t least_for_gpu = 1 << 20;

JudgeOptions judging_for(const Problem& problem, const CheckOptions& options) {
  std::int64_t elements = 0;
  for (const auto& [name, tensor] : problem.tensors()) elements += tensor.size();
  JudgeOptions how{options.precision, options.sample, options.seed};
  if (options.oracle == Oracle::gpu ||
      (options.oracle == Oracle::automatic && elements >= least_for_gpu))
    how.gpu = gpu::gpu_of(problem.tensors());
  if (options.oracle != Oracle::gpu || how.gpu) return how;
  if (!options.gpu) refuse("oracle=gpu needs tensors on a GPU, or a GPU among the options");
  how.gpu = options.gpu;
  return how;
}

// All that follows a judgement, for any number of answers to one question.
class Finisher {
 public:
  Finisher(const Question& question, const CheckOptions& options)
      : question_(question), options_(options), how_(judging_for(question.problem(), options)) {}

  const JudgeOptions& how() const { return how_; }

  Verdict verdict_from(Judgement judgement, const Tensors& outputs) {
    Findings& findings = judgement.findings;
    if (const auto& tolerance = options_.tolerance) {
      if (!exact_) exact_ = plain_reference(question_, tolerance->reference);
      findings.tolerance = judge_by_tolerance(outputs, *exact_, *tolerance);
    }
    if (options_.diagnose && findings.outcome() == Outcome::fail)
      diagnose(question_.with(outputs), judgement, how_);
    if (options_.diagnose && findings.outcome() == Outcome::fail)
      note_fitting_conventions(question_.with(outputs), judgement);
    return Verdict(std::move(findings));
  }

 private:
  const Question& question_;
  CheckOptions options_;
  JudgeOptions how_;
  std::optional<PlainReference> exact_;
};

Verdict verdict_on(const Question& question, const Contract& contract,
                   const CheckOptions& options) {
  Finisher finisher(question, options);
  return finisher.verdict_from(judge(question, contract, finisher.how()), outputs_of(question));
}

CheckOptions unsampled(CheckOptions options) {
  options.sample = 1;
  return options;
}

}  // namespace

struct Expected::State {
  State(const Question& asked, const Contract& contract, const CheckOptions& options)
      : question(asked.with_an_output()),
        finisher(question, options),
        judge(question, contract, finisher.how(), true) {}

  Question question;
  Finisher finisher;
  Judge judge;
  std::mutex mutex;
};

Verdict Expected::check(const Tensors& outputs) const {
  const Problem& problem = state_->question.problem();
  const std::vector<std::string> names = state_->question.outputs();
  for (const auto& [name, tensor] : outputs) {
    if (std::ranges::count(names, name) == 0)
      refuse("'{}' is not among the outputs that were expected", name);
    if (const Tensor& wanted = problem.tensor(name);
        tensor.type() != wanted.type() || tensor.shape() != wanted.shape()) {
      refuse("output '{}' is {} {}, but {} {} was expected", name, name_of(tensor.type()),
             shape_text(tensor.shape()), name_of(wanted.type()), shape_text(wanted.shape()));
    }
  }
  for (const std::string& name : names) {
    if (!outputs.contains(name)) refuse("output '{}' was expected, and is missing", name);
  }
  const std::scoped_lock lock(state_->mutex);
  const gpu::Remote::Reading of_inputs(problem.tensors()), of_outputs(outputs);
  return state_->finisher.verdict_from(std::move(state_->judge.judge_each({&outputs, 1}).front()),
                                       outputs);
}

Expected expect(const Problem& problem, const Contract& contract, const CheckOptions& options) {
  return Expected(
      std::make_shared<Expected::State>(resolve(problem), contract, unsampled(options)));
}

Expected expect(const Formula& formula, const Contract& contract, const CheckOptions& options) {
  return Expected(std::make_shared<Expected::State>(formula, contract, unsampled(options)));
}

std::vector<Verdict> check_each(const Problem& problem, std::span<const Answer> answers,
                                const CheckOptions& options) {
  const gpu::Remote::Reading reading(problem.tensors());
  const Question question = resolve(problem);
  Finisher finisher(question, options);
  std::vector<std::optional<Judgement>> judgements(answers.size());
  for (std::size_t first = 0; first < answers.size(); ++first) {
    if (judgements[first]) continue;
    const Contract& contract = answers[first].contract;
    std::vector<Tensors> alike;
    for (const Answer& answer : answers) {
      if (answer.contract == contract) alike.push_back(answer.outputs);
    }
    auto judged = Judge(question, contract, finisher.how()).judge_each(alike);
    for (std::size_t i = first, next = 0; i < answers.size(); ++i) {
      if (answers[i].contract == contract) judgements[i] = std::move(judged[next++]);
    }
  }
  std::vector<Verdict> verdicts;
  verdicts.reserve(answers.size());
  for (std::size_t i = 0; i < answers.size(); ++i)
    verdicts.push_back(finisher.verdict_from(std::move(judgements[i].value()), answers[i].outputs));
  return verdicts;
}

Verdict check(const Problem& problem, const Contract& contract, const CheckOptions& options) {
  const gpu::Remote::Reading reading(problem.tensors());
  return verdict_on(resolve(problem), contract, options);
}

Verdict check(const Formula& formula, const Contract& contract, const CheckOptions& options) {
  const gpu::Remote::Reading reading(formula.problem().tensors());
  return verdict_on(formula, contract, options);
}

}  // namespace ulpwise
