#include "sweeps/scorecard/scorecard.hpp"

#include <mutex>

#include "kernels/catalogue.hpp"
#include "oracle/judge/judge.hpp"
#include "oracle/parallel.hpp"
#include "oracle/problem/text.hpp"
#include "reports/kernel_diagnosis.hpp"
#include "sweeps/runner/outputs.hpp"

namespace ulpwise {
namespace {

constexpr std::size_t jobs_per_task = 64;
constexpr std::size_t diagnosed_failures = 9;

// What a sound kernel gave on the first seed.
struct SoundOutput {
  Tensors outputs;
  Rejections rejected = {};
  bool passed = false;
};

class Scoring {
 public:
  Scoring(const RunPlan& plan, const ScorecardOptions& options) : plan_(plan), options_(options) {}

  void add_sound_runs(const Subject& subject, std::int64_t seed, std::size_t first_job,
                      SoundScore& score) {
    WorkerBench bench(options_.worker);
    Runner runner(bench, options_.runner);
    runner.open();
    for (std::size_t i = first_job; i < std::min(first_job + jobs_per_task, plan_.jobs.size());
         ++i) {
      if (!subject.takes(plan_.jobs[i])) continue;
      const Job job = reseeded(plan_.jobs[i], seed);
      const Trial trial = runner.attempt(subject, job);
      const Outcome outcome = trial.findings.outcome();
      const bool known =
          went_wrong(outcome) && known_failure(plan_.suite, job, subject.full_name(), outcome);
      const bool counts = !known && (outcome == Outcome::pass || went_wrong(outcome));
      const Rejections rejected = counts && options_.compares_rules && trial.problem
                                      ? rejections_of(*trial.problem)
                                      : Rejections{};

      const std::lock_guard lock(mutex_);
      score.known_failures += known ? 1 : 0;
      score.inconclusive += outcome == Outcome::inconclusive ? 1 : 0;
      if (seed == options_.first_seed && trial.problem) {
        sound_[{subject.name, i}] = {outputs_of(*trial.problem), rejected,
                                     outcome == Outcome::pass};
      }
      if (!counts) continue;
      ++score.runs;
      for (std::size_t rule = 0; rule < rejected.size(); ++rule)
        score.rejected_by[rule] += rejected[rule] ? 1 : 0;
      if (outcome == Outcome::pass) {
        score.most_budget_used = std::max(score.most_budget_used, trial.findings.budget_used);
      } else {
        score.false_alarms.push_back(runner.record_of(subject, job, trial));
      }
    }
  }

  FaultScore score_fault(const Subject& subject) const {
    const KernelEntry& entry = kernel_named(subject.name);
    FaultScore score{subject.name, std::string(entry.expected_cause)};
    WorkerBench bench(options_.worker);
    Runner runner(bench, options_.runner);
    runner.open();
    std::vector<Findings> failures;
    for (std::size_t i = 0; i < plan_.jobs.size(); ++i) {
      const bool diagnoses = failures.size() < (options_.compares_rules ? diagnosed_failures : 1);
      if (!diagnoses && !needs_rules(score)) break;
      const auto sound = sound_.find({std::string(entry.sound_name()), i});
      if (sound == sound_.end() || !sound->second.passed || !subject.takes(plan_.jobs[i])) continue;
      const Job job = reseeded(plan_.jobs[i], options_.first_seed);
      const Trial trial = diagnoses ? runner.attempt(subject, job) : runner.launch(subject, job);
      if (diagnoses && went_wrong(trial.findings.outcome())) {
        const Record record = options_.compares_rules ? runner.conclude(subject, job, trial)
                                                      : runner.record_of(subject, job, trial);
        if (!score.caught) score.replay = record.replay;
        score.caught = true;
        failures.push_back(record.findings);
      }
      if (needs_rules(score)) add_rules(trial, sound->second, score);
    }
    const std::optional<Cause> cause = diagnosis_from(failures).cause;
    if (cause && !cause->only_describes()) score.cause = cause->name;
    return score;
  }

 private:
  static Job reseeded(Job job, std::int64_t seed) {
    job.test_case =
        job.test_case.changed({{"seed", std::to_string(job.test_case.integer("seed") + seed)}});
    job.given["seed"] = job.test_case.text("seed");
    return job;
  }

  bool needs_rules(const FaultScore& score) const {
    return options_.compares_rules &&
           std::count(score.caught_by.begin(), score.caught_by.end(), false) > 0;
  }

  static void add_rules(const Trial& trial, const SoundOutput& sound, FaultScore& score) {
    // Any harness notices a crash.
    if (!trial.problem && trial.findings.outcome() == Outcome::crashed) score.caught_by.fill(true);
    if (!trial.problem || !difference(sound.outputs, outputs_of(*trial.problem))) return;
    const Rejections rejected = rejections_of(*trial.problem);
    for (std::size_t rule = 0; rule < rejected.size(); ++rule) {
      score.caught_by[rule] = score.caught_by[rule] || (rejected[rule] && !sound.rejected[rule]);
    }
  }

  const RunPlan& plan_;
  const ScorecardOptions& options_;
  std::mutex mutex_;
  std::map<std::pair<std::string, std::size_t>, SoundOutput> sound_;
};

}  // namespace

bool FaultScore::is_named() const {
  return !cause.empty() && std::ranges::count(split(expected_cause, " "), cause) > 0;
}

Scorecard score(const RunPlan& plan, const ScorecardOptions& options) {
  plan.require_work();
  std::vector<Subject> sound, faults;
  const auto add_sound = [&](std::string_view name) {
    if (std::none_of(sound.begin(), sound.end(),
                     [&](const Subject& other) { return other.name == name; })) {
      sound.push_back(Subject::builtin(name));
    }
  };
  for (const Subject& subject : plan.subjects) {
    add_sound(kernel_named(subject.name).sound_name());
    if (subject.planted) faults.push_back(subject);
  }
  Scorecard card{.device = WorkerBench(options.worker).info(),
                 .compares_rules = options.compares_rules};
  std::vector<std::tuple<std::size_t, std::int64_t, std::size_t>> tasks;
  for (std::size_t kernel = 0; kernel < sound.size(); ++kernel) {
    card.sound.push_back({sound[kernel].name});
    for (std::size_t first = 0; first < plan.jobs.size(); first += jobs_per_task) {
      const auto begin = plan.jobs.begin() + first;
      if (std::none_of(begin, begin + std::min(jobs_per_task, plan.jobs.size() - first),
                       [&](const Job& job) { return sound[kernel].takes(job); }))
        continue;
      for (std::int64_t i = 0; i < options.seeds; ++i)
        tasks.emplace_back(kernel, options.first_seed + i, first);
    }
  }

  Scoring scoring(plan, options);
  parallel_for(std::ssize(tasks), [&](std::int64_t i) {
    const auto [kernel, seed, first] = tasks[i];
    scoring.add_sound_runs(sound[kernel], seed, first, card.sound[kernel]);
  });
  card.faults.resize(faults.size());
  parallel_for(std::ssize(faults),
               [&](std::int64_t i) { card.faults[i] = scoring.score_fault(faults[i]); });
  if (options.compares_rules) {
    std::vector<Subject> all = sound;
    all.insert(all.end(), faults.begin(), faults.end());
    card.sensitivities = sensitivities(plan, all, options.worker, options.runner);
  }
  return card;
}

}  // namespace ulpwise
