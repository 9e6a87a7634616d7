#include "sweeps/search/search.hpp"

#include "cases/example/example.hpp"
#include "cases/inputs/aimed.hpp"
#include "oracle/parallel.hpp"
#include "oracle/problem/text.hpp"
#include "reports/outcomes.hpp"
#include "sweeps/runner/shrink.hpp"
#include "sweeps/runner/stopwatch.hpp"
#include "sweeps/search/coverage.hpp"
#include "sweeps/search/proposer.hpp"

namespace ulpwise {
namespace {

constexpr double quick_seconds = 0.5;
// A finding is worth that much, even once the time is up.
constexpr double shrinking_seconds = 3;
constexpr std::size_t most_causes = 8;
// Of the search's time: the most for the ladder of sizes, and for one of its cases.
constexpr double ladder_share = 0.5, rung_share = 0.2;

// Fewer are too little evidence for a diagnosis.
constexpr std::int64_t least_diagnosed = 128, least_rows_diagnosed = 4;

std::int64_t outputs_in(const Trial& trial) {
  std::int64_t elements = 0;
  for (const OutputFindings& output : trial.findings.outputs) elements += output.elements;
  return elements;
}

// In one row, any error in a sum looks like a rounding of that sum.
std::int64_t rows_in(const Trial& trial) {
  std::int64_t rows = 0;
  for (const OutputFindings& output : trial.findings.outputs) {
    if (output.elements > 0 && !output.shape.empty())
      rows = std::max(rows, output.elements / output.shape.back());
  }
  return rows;
}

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
        ladder_(starts, plan.given_keys, rung_share * runner.options().seconds),
        proposer_(starts, plan.given_keys, runner.options().finite,
                  scrambled(witness_.test_case.integer("seed")) + ledger.shard().index) {}

  void run() {
    const auto goes_on = [&] { return is_alive_ && causes_.size() < most_causes; };
    const Example* example = witness_.test_case.recipe().example;
    std::vector<Departure> departures;
    if (example != nullptr && example->departures) departures = example->departures();
    auto departure = departures.begin();
    const std::vector<Job> moves = proposer_.each_input_moved();
    auto move = moves.begin();
    // The fixed cases that failed have had some of the time.
    const double given = runner_.options().seconds,
                 seconds = std::max(given - runner_.seconds_on_failures(subject_), given / 2);
    while (goes_on() && clock_.seconds() < seconds) {
      stop_if_asked();
      if (const std::optional<Job> job = proposer_.next()) try_proposal(*job);
      if (goes_on() && departure != departures.end()) try_departure(*departure++);
      if (goes_on() && move != moves.end()) examine(*move++);
      if (goes_on()) climb();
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

  // A failure that does not count is left to the caller, unless it has ended the use of a GPU.
  Trial examine(const Job& job, bool counts = true) {
    Trial trial;
    const Stopwatch watch;
    try {
      trial = runner_.glance(subject_, job);
      case_seconds_ = watch.seconds();
      if (has_failed(job, trial) && !counts && survives(trial)) return trial;
      coverage_.add(job.test_case, trial);
      if (has_failed(job, trial)) report(job, trial);
    } catch (const NoDevice& error) {
      is_alive_ = false;
      report(job, trial = lost_device(error));
    }
    return trial;
  }

  void climb() {
    if (ladder_seconds_ > ladder_share * runner_.options().seconds) return;
    const Stopwatch watch;
    if (const std::optional<Job> job = ladder_.next()) {
      const Trial trial = examine(*job);
      ladder_.follow(trial, case_seconds_);
    }
    ladder_seconds_ += watch.seconds();
  }

  void try_departure(const Departure& departure) {
    const auto& [key, value, is_promised] = departure;
    const std::optional<Job> job = guess_from(witness_, {{key, value}});
    if (!job || plan_.given_keys.contains(key)) return;
    const Trial trial = examine(*job, is_promised);
    if (trial.findings.outcome() == Outcome::pass) proposer_.allow(key, value);
    if (!is_promised && has_failed(*job, trial)) coverage_.add_unsupported(key + "=" + value);
  }

  void try_proposal(const Job& job) {
    const Trial trial = examine(job);
    const Outcome outcome = trial.findings.outcome();
    if (went_wrong(outcome)) return proposer_.leave_shape();
    if (trial.is_undefined && trial.findings.reason().starts_with(nothing_to_aim_at))
      return proposer_.doubt_aims(job);
    if (outcome == Outcome::declined || trial.is_undefined) return proposer_.leave_shape();
    const bool is_quick = case_seconds_ < quick_seconds;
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
                outputs_in(result) >= std::min(outputs_in(trial), least_diagnosed) &&
                rows_in(result) >= std::min(rows_in(trial), least_rows_diagnosed);
            return survives(result) && is_telling ? result : Trial{};
          },
          plan_.given_keys);
      job.test_case = shrunk.smallest;
      needs = shrunk.needs;
      job.given = job.test_case.essential_keys();
    }
    // To diagnose a large case takes long, and the run has failed already.
    if (has_found() && is_alive_ && elements_in(job.test_case) > small_case) return;
    if (!needs_.insert(needs_of(job.test_case)).second) return;
    Record record =
        is_alive_ ? runner_.run(subject_, job) : runner_.record_of(subject_, job, trial);
    if (!went_wrong(gated_outcome(record))) {
      add_faults(
          {{cause::not_repeatable, "the case failed once, and passed when it was run again"}},
          trial.findings);
      record = runner_.record_of(subject_, job, trial);
    }
    const std::vector<Cause>& causes = record.findings.causes;
    const bool is_named = !causes.empty() && !causes[0].only_describes();
    if (!causes_.insert(is_named ? causes[0].name : "").second) return;
    std::vector<std::string>& notes = record.findings.notes;
    if (!needs.empty()) notes.insert(notes.begin(), needs);
    for (const std::string& key : departures_in(job.test_case)) {
      notes.push_back(fmt::format(
          "your example does not have {0}={1}; if the kernel need not support that, make it raise "
          "an error, or pass {0}=\"example\"",
          key, job.test_case.text(key)));
    }
    if (subject_.examine || subject_.replay_words.empty()) notes.push_back(keywords_of(job));
    if (!is_alive_) notes.emplace_back("the search ended here, since the kernel no longer runs");
    plan_.mark_if_known({&subject_, &job}, record);
    ledger_.add(std::move(record));
  }

  static std::string keywords_of(const Job& job) {
    Keys keys = job.test_case.essential_keys();
    keys.erase("op");
    const Example* example = job.test_case.recipe().example;
    if (example != nullptr && example->types == std::vector{type_named(keys["dtype"])})
      keys.erase("dtype");
    return "the search found this case; to run it again, pass " + keys_text(keys);
  }

  const RunPlan& plan_;
  const Subject& subject_;
  Runner& runner_;
  Ledger& ledger_;
  Job witness_;  // It has passed.
  SizeLadder ladder_;
  Proposer proposer_;
  Coverage coverage_;
  Stopwatch clock_;
  double case_seconds_ = 0, ladder_seconds_ = 0;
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
    findings.conclusion.add(Outcome::inconclusive,
                            "the search starts from a case that passes, and none did");
  } else {
    for (Job& start : starts) start.given.erase("after");
    Search running(plan, subject, runner, ledger, starts);
    running.run();
    findings.notes = running.coverage().account(running.seconds());
    for (const std::string& note : findings.notes) ledger.remark(note);
    if (running.has_found()) return;
    findings.budget_used = running.coverage().budget_used();
    findings.conclusion =
        running.coverage().passes() > 0
            ? Conclusion(Outcome::pass)
            : Conclusion(
                  Outcome::inconclusive,
                  "the search could check no case; give it more seconds, or a smaller example");
  }
  ledger.add(std::move(record));
}

}  // namespace ulpwise
