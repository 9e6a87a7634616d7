#include "sweeps/search/search.hpp"

#include <chrono>

#include "cases/example/example.hpp"
#include "cases/inputs/aimed.hpp"
#include "oracle/parallel.hpp"
#include "oracle/problem/text.hpp"
#include "reports/outcomes.hpp"
#include "sweeps/runner/shrink.hpp"
#include "sweeps/search/coverage.hpp"
#include "sweeps/search/proposer.hpp"

namespace ulpwise {
namespace {

constexpr double quick_seconds = 0.5;
// A finding is worth that much, even once the time is up.
constexpr double shrinking_seconds = 3;
constexpr std::size_t most_causes = 8;

// Fewer are too little evidence for a diagnosis.
constexpr std::int64_t least_diagnosed = 128;

std::int64_t outputs_in(const Trial& trial) {
  std::int64_t elements = 0;
  for (const OutputFindings& output : trial.findings.outputs) elements += output.elements;
  return elements;
}

class Stopwatch {
 public:
  double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// What a shrunk case still needs. Others that need the same are taken to have its cause.
std::string needs_of(const Case& shrunk) {
  std::string needs;
  for (const auto& [key, value] : shrunk.essential_keys()) needs += key == "seed" ? "" : key + " ";
  for (const std::string& name : aims_of(shrunk)) needs += name + " ";
  return needs;
}

class Search {
 public:
  Search(const RunPlan& plan, const Subject& subject, Runner& runner, Ledger& ledger,
         const std::vector<Job>& starts)
      : plan_(plan),
        subject_(subject),
        runner_(runner),
        ledger_(ledger),
        witness_(starts.front()),
        proposer_(starts, plan.given_keys, runner.options().finite,
                  scrambled(witness_.test_case.integer("seed")) + ledger.shard().index) {}

  void run() {
    const auto goes_on = [&] { return is_alive_ && causes_.size() < most_causes; };
    while (goes_on() && clock_.seconds() < runner_.options().seconds) {
      stop_if_asked();
      if (const std::optional<Job> job = proposer_.next()) examine(*job);
    }
    // These come last, since the fault that they find may end the process's use of its GPU.
    for (const Job& job : proposer_.far_apart()) {
      if (goes_on()) examine(job);
    }
  }

  const Coverage& coverage() const { return coverage_; }
  double seconds() const { return clock_.seconds(); }
  bool has_found() const { return !causes_.empty(); }

 private:
  bool has_failed(const Job& job, const Trial& trial) const {
    return went_wrong(gated_outcome(runner_.record_of(subject_, job, trial)));
  }

  void examine(const Job& job) {
    const Stopwatch watch;
    Trial trial;
    try {
      trial = runner_.glance(subject_, job);
      coverage_.add(job.test_case, trial);
      if (has_failed(job, trial)) return report(job, trial);
    } catch (const NoDevice& error) {
      is_alive_ = false;
      return report(job, lost_device(error));
    }
    const Outcome outcome = trial.findings.outcome();
    if (trial.is_undefined && trial.findings.reason().starts_with(nothing_to_aim_at))
      return proposer_.doubt_aims(job);
    if (outcome == Outcome::declined || trial.is_undefined) return proposer_.leave_shape();
    const bool is_quick = watch.seconds() < quick_seconds;
    // The first of a shape may have waited for a compiler.
    if (!is_quick && was_slow_) proposer_.leave_shape();
    was_slow_ = !is_quick;
    proposer_.follow(job, outcome == Outcome::pass ? trial.findings.budget_used : 0, is_quick);
  }

  // A fault on a GPU leaves a kernel in this process unable to run anything.
  bool survives(const Trial& trial) {
    if (is_alive_ && trial.findings.outcome() == Outcome::crashed)
      is_alive_ = runner_.glance(subject_, witness_).findings.outcome() != Outcome::crashed;
    return is_alive_;
  }

  void report(Job job, Trial trial) {
    std::string needs;
    if (survives(trial)) {
      // Once there is a finding, shrinking others must not take the place of searching.
      const double allowed = has_found() ? shrinking_seconds / 6 : shrinking_seconds;
      const Stopwatch watch;
      const Shrunk shrunk = shrink(
          job.test_case, trial,
          [&](const Case& smaller) {
            if (!is_alive_ || watch.seconds() > allowed || !is_within_bounds(smaller))
              return Trial{};
            Trial result = runner_.glance(subject_, {smaller, job.terms});
            const bool is_telling =
                outputs_in(result) >= std::min(outputs_in(trial), least_diagnosed);
            return survives(result) && is_telling ? result : Trial{};
          },
          plan_.given_keys);
      job.test_case = shrunk.smallest;
      needs = shrunk.needs;
      job.given = job.test_case.essential_keys();
    }
    if (!needs_.insert(needs_of(job.test_case)).second) return;
    Record record =
        is_alive_ ? runner_.run(subject_, job) : runner_.record_of(subject_, job, trial);
    if (!went_wrong(gated_outcome(record))) {
      add_faults(
          {{cause::not_repeatable, "the case failed in the search, and not when it was run again"}},
          trial.findings);
      record = runner_.record_of(subject_, job, trial);
    }
    const std::vector<Cause>& causes = record.findings.causes;
    const bool is_named = !causes.empty() && !causes[0].only_describes();
    if (!causes_.insert(is_named ? causes[0].name : "").second) return;
    if (!needs.empty()) record.findings.notes.insert(record.findings.notes.begin(), needs);
    if (subject_.replay_words.empty()) record.findings.notes.push_back(keywords_of(job));
    if (!is_alive_) record.findings.notes.emplace_back("nothing ran after it, so the search ended");
    plan_.mark_if_known({&subject_, &job}, record);
    ledger_.add(std::move(record));
  }

  static std::string keywords_of(const Job& job) {
    Keys keys = job.test_case.essential_keys();
    keys.erase("op");
    if (job.test_case.recipe().example != nullptr &&
        is_idle(*job.test_case.recipe().example, "dtype"))
      keys.erase("dtype");
    return "the search found it; these keys of a run give it again: " + keys_text(keys);
  }

  const RunPlan& plan_;
  const Subject& subject_;
  Runner& runner_;
  Ledger& ledger_;
  Job witness_;  // It has passed.
  Proposer proposer_;
  Coverage coverage_;
  Stopwatch clock_;
  std::set<std::string> needs_, causes_;
  bool is_alive_ = true, was_slow_ = false;
};

}  // namespace

std::string id_of_search(std::int64_t shard) {
  return stable_id({{"search", std::to_string(shard)}});
}

void search(const RunPlan& plan, const Subject& subject, Runner& runner, Ledger& ledger) {
  std::vector<Job> starts;
  bool has_alarm = false;
  for (const auto& [each, job] : plan.tasks()) {
    const Record* record = each == &subject ? ledger.find(subject.name, id_of(*job)) : nullptr;
    has_alarm = has_alarm || (record != nullptr && is_alarm(*record));
    if (record != nullptr && gated_outcome(*record) == Outcome::pass && !job->terms.ignore_limits &&
        !job->test_case.wants_every_variant())
      starts.push_back(*job);
  }
  Record record{.id = id_of_search(ledger.shard().index),
                .kernel = subject.name,
                .name = "search",
                .test = "search",
                .problem = {{"op", subject.op}},
                .target = runner.device().target,
                .device = runner.device().name,
                .versions = runner.device().versions,
                .planted = subject.planted,
                .named = has_alarm ? "kernel" : "case"};
  Findings& findings = record.findings;
  if (starts.empty()) {
    findings.conclusion.add(Outcome::inconclusive, "no case passed, so a search had no start");
  } else {
    Search running(plan, subject, runner, ledger, starts);
    running.run();
    findings.notes = running.coverage().account(running.seconds());
    for (const std::string& note : findings.notes) ledger.remark(note);
    if (running.has_found()) return;
    findings.budget_used = running.coverage().budget_used();
    findings.conclusion = running.coverage().passes() > 0
                              ? Conclusion(Outcome::pass)
                              : Conclusion(Outcome::inconclusive, "the search judged no case");
  }
  ledger.add(std::move(record));
}

}  // namespace ulpwise
