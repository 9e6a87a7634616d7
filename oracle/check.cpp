#include "oracle/check.hpp"

#include <ulpwise/formula.hpp>

#include "oracle/diagnosis/diagnosis.hpp"
#include "oracle/judge/judge.hpp"
#include "oracle/judge/tolerance.hpp"
#include "oracle/other_conventions.hpp"

namespace ulpwise {
namespace {

std::vector<Verdict> verdicts_on(const Question& question, std::span<const Answer> answers,
                                 const CheckOptions& options, ClausesTried clauses) {
  const JudgeOptions how{options.precision, options.sample, options.seed};
  std::vector<std::optional<Judgement>> judgements(answers.size());
  for (std::size_t first = 0; first < answers.size(); ++first) {
    if (judgements[first]) continue;
    const Contract& contract = answers[first].contract;
    std::vector<Tensors> alike;
    for (const Answer& answer : answers) {
      if (answer.contract == contract) alike.push_back(answer.outputs);
    }
    auto judged = judge_each(question, alike, contract, how);
    for (std::size_t i = first, next = 0; i < answers.size(); ++i) {
      if (answers[i].contract == contract) judgements[i] = std::move(judged[next++]);
    }
  }

  PlainReference exact;
  if (options.tolerance) exact = plain_reference(question, options.tolerance->reference);
  std::vector<Verdict> verdicts;
  for (std::size_t i = 0; i < answers.size(); ++i) {
    Findings& findings = judgements[i]->findings;
    if (options.tolerance)
      findings.tolerance = judge_by_tolerance(answers[i].outputs, exact, *options.tolerance);
    if (options.diagnose && findings.outcome() == Outcome::fail)
      diagnose(question.with(answers[i].outputs), *judgements[i], how, clauses);
    if (options.diagnose && findings.outcome() == Outcome::fail)
      note_fitting_conventions(question.with(answers[i].outputs), *judgements[i]);
    verdicts.emplace_back(std::move(findings));
  }
  return verdicts;
}

Verdict verdict_on(const Question& question, const Contract& contract,
                   const CheckOptions& options) {
  const Answer answer{outputs_of(question), contract};
  return verdicts_on(question, {&answer, 1}, options, ClausesTried::all).front();
}

}  // namespace

std::vector<Verdict> check_each(const Problem& problem, std::span<const Answer> answers,
                                const CheckOptions& options) {
  return verdicts_on(resolve(problem), answers, options, ClausesTried::of_causes);
}

Verdict check(const Problem& problem, const Contract& contract, const CheckOptions& options) {
  return verdict_on(resolve(problem), contract, options);
}

Verdict check(const Formula& formula, const Contract& contract, const CheckOptions& options) {
  return verdict_on(formula, contract, options);
}

}  // namespace ulpwise
