// Every variant of a kernel on one case. They share its inputs and its reference.
#include "reports/variants.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "cases/inputs/generate.hpp"
#include "oracle/check.hpp"
#include "oracle/problem/vocabulary.hpp"
#include "reports/outcomes.hpp"
#include "sweeps/runner/outputs.hpp"
#include "sweeps/runner/runner.hpp"

namespace ulpwise {
namespace {

// Outputs wait for their reference until there are so many elements of them.
constexpr std::int64_t most_waiting = 1 << 27;

// A variant that declines says least about the case.
std::pair<int, double> severity_of(const VariantResult& result) {
  using enum Outcome;
  constexpr std::array order{declined, pass, inconclusive, fail, crashed};
  return {static_cast<int>(std::ranges::find(order, result.outcome) - order.begin()),
          result.budget_used};
}

std::int64_t elements_written(const Problem& problem) {
  std::int64_t elements = 0;
  for (const std::string& name : output_names(problem)) elements += problem.tensor(name).size();
  return elements;
}

}  // namespace

void Runner::judge_together(std::span<Trial> trials, const Job& job) const {
  // Trials with the same contract and the same bits share an answer.
  std::vector<std::pair<Trial*, std::size_t>> finished;
  std::vector<Answer> answers;
  std::map<std::string, std::size_t> places;
  for (Trial& trial : trials) {
    if (!trial.problem || trial.is_judged) continue;
    Answer answer{.contract = trial.findings.contract};
    for (const std::string& name : output_names(*trial.problem))
      answer.outputs.emplace(name, trial.problem->tensor(name));
    const std::string digest =
        answer.contract.name() + answer.contract.arch() + digest_of_outputs(*trial.problem);
    std::size_t& place = places.try_emplace(digest, answers.size()).first->second;
    if (place == answers.size() || difference(answers[place].outputs, answer.outputs)) {
      place = answers.size();
      answers.push_back(std::move(answer));
    }
    finished.emplace_back(&trial, place);
  }
  if (finished.empty()) return;
  try {
    const std::vector<Verdict> verdicts =
        check_each(finished[0].first->problem.value(), answers, options_for(job).check);
    for (const auto& [trial, place] : finished)
      add_judgement(verdicts[place].findings(), trial->findings);
  } catch (const BadInput& error) {
    for (const auto& [trial, place] : finished)
      add_judgement(without_answer(trial->findings.contract, error), trial->findings);
  }
}

Record Runner::run_every_variant(const Subject& subject, const Job& job) {
  // The kernel's own choice goes first, and brings the list.
  const Trial own = attempt(subject, job);
  const bool lacks_room = !own.problem && own.findings.outcome() == Outcome::inconclusive;
  if (own.variants.empty() || lacks_room) {
    Record record = conclude(subject, job, own);
    if (!record.variants.empty() && is_judged(gated_outcome(record)))
      record.omissions.push_back(fmt::format("{} lists no variants", subject.name));
    record.variants.clear();
    return record;
  }

  const Inputs inputs = generate(job.test_case);
  TrialOptions options = options_for(job);
  options.shared_inputs = &inputs;
  const std::int64_t batch = 1 + most_waiting / (1 + elements_written(inputs.problem));
  const Record whole = record_of(subject, job, own);
  std::vector<VariantResult> results;
  VariantResult worst = result_of_variant("", whole);
  std::pair worst_trial(job, own);
  for (std::span<const std::string> rest = own.variants; !rest.empty();) {
    std::vector<Job> jobs;
    std::vector<Trial> trials;
    for (; !rest.empty() && std::ssize(jobs) < batch; rest = rest.subspan(1))
      trials.push_back(tried(subject, jobs.emplace_back(job.with_variant(rest[0])), options));
    judge_together(trials, job);
    for (std::size_t i = 0; i < jobs.size(); ++i) {
      const Findings& findings = trials[i].findings;
      results.push_back(
          result_of_variant(jobs[i].test_case.text("variant"),
                            {.findings = findings, .gate = gate_for(findings, options_.gate)}));
      // The kernel's own choice is likely one of these, whose name makes a better replay line.
      if (std::pair(severity_of(results.back()), worst.name.empty()) <=
          std::pair(severity_of(worst), false))
        continue;
      worst = results.back();
      worst_trial = {jobs[i], std::move(trials[i])};
    }
  }

  Record record = conclude(subject, worst_trial.first, std::move(worst_trial.second));
  std::tie(record.id, record.test, record.problem, record.outputs_digest) =
      std::tie(whole.id, whole.test, whole.problem, whole.outputs_digest);
  // No entry of the list speaks for the kernel's own choice.
  if (went_wrong(gated_outcome(whole))) results.push_back(result_of_variant("", whole));
  const auto count = [&](Outcome outcome) {
    return std::ranges::count(results, outcome, &VariantResult::outcome);
  };
  if (count(Outcome::declined) > 0) {
    (count(Outcome::declined) == std::ssize(results) ? record.omissions : record.findings.gaps)
        .push_back(fmt::format("the kernel declined {} of the {} variants that it listed",
                               count(Outcome::declined), own.variants.size()));
  }
  if (went_wrong(worst.outcome)) {
    record.findings.notes.push_back(fmt::format("{} of {} variants fail; this is {}",
                                                count(Outcome::fail) + count(Outcome::crashed),
                                                results.size(), worst.title()));
  }
  record.variants = std::move(results);
  return record;
}

}  // namespace ulpwise
