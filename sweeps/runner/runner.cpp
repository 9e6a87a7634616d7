#include "sweeps/runner/runner.hpp"

#include "cases/example/example.hpp"
#include "kernels/catalogue.hpp"
#include "kernels/settings.hpp"
#include "oracle/diagnosis/diagnosis.hpp"
#include "oracle/problem/vocabulary.hpp"
#include "reports/outcomes.hpp"
#include "reports/summary.hpp"
#include "reports/variants.hpp"
#include "sweeps/captures.hpp"
#include "sweeps/probing/probed_case.hpp"
#include "sweeps/runner/experiments.hpp"
#include "sweeps/runner/fairness.hpp"
#include "sweeps/runner/history.hpp"
#include "sweeps/runner/outputs.hpp"
#include "sweeps/runner/shrink.hpp"
#include "sweeps/runner/stopwatch.hpp"

namespace ulpwise {

Subject Subject::builtin(std::string_view name) {
  const KernelEntry& entry = kernel_named(name);
  const std::string full(entry.name);
  return {full,
          full,
          std::string(entry.op),
          entry.is_fault(),
          {"ulpwise", "run", "--kernel", full},
          std::string(entry.target())};
}

std::string Subject::full_name() const {
  return is_builtin(address) ? std::string(builtin_prefix) + name : name;
}

bool Subject::is_listed_as(std::string_view listed) const {
  const std::string own = full_name();
  return lists_kernel(listed, own) || lists_kernel(listed, own.substr(0, own.find('+')));
}

bool Subject::is_among(std::span<const std::string> only) const {
  return only.empty() ||
         std::ranges::any_of(only, [&](const std::string& listed) { return is_listed_as(listed); });
}

bool Subject::takes(const Job& job) const {
  return job.test_case.op() == op && is_among(job.terms.kernels);
}

bool Subject::ignores(const Case& test_case, std::string_view setting) const {
  return is_builtin(address) && !reads_setting(address, test_case.settings(), setting);
}

std::string id_of(const Job& job) {
  const Example* example = job.test_case.recipe().example;
  return example != nullptr && example->id ? example->id(job.test_case) : stable_id(job.identity());
}

bool is_left_out(const Record& record) { return record.named == "nothing"; }

std::string test_name(const Job& job) {
  std::string name = job.terms.name;
  for (const auto& [key, value] : job.identity()) {
    if (key != "op") name += fmt::format("{}{}={}", name.empty() ? "" : "-", key, value);
  }
  return name;
}

TrialOptions Runner::options_for(const Job& job) const {
  TrialOptions trial = options_.trial;
  trial.contract = job.terms.contract.with(trial.contract);
  trial.ignore_limits = trial.ignore_limits || job.terms.ignore_limits;
  trial.must_decline = job.terms.expect == "declined" && !options_.trial.ignore_limits;
  trial.must_run = job.terms.expect == "runs";
  trial.may_decline_values = job.terms.expect == "anything";
  trial.is_named = job.terms.is_named;
  trial.is_speculative = job.terms.is_speculative;
  if (!trial.check.tolerance) trial.check.tolerance = job.terms.tolerance;
  if (trial.check.tolerance) trial.check.tolerance->reference = options_.tolerance_reference;
  trial.check.diagnose = trial.check.diagnose && !is_late_;
  trial.check.seed = job.test_case.integer("seed");
  return trial;
}

std::string Runner::replay_of(const Subject& subject, const Job& job) const {
  if (subject.replay_words.empty()) return "";
  Keys keys = job.identity();
  keys.erase("op");
  for (const auto& [setting, value] : job.test_case.settings()) {
    if (subject.ignores(job.test_case, setting)) keys.erase(setting);
  }
  // A script that is replayed gives its own options again.
  for (const auto& [key, value] : subject.examine ? Keys{} : options_.replay_keys)
    keys[key] = value;
  if (keys.contains("profile")) keys["profile"] = std::filesystem::absolute(keys["profile"]);
  const TrialOptions trial = options_for(job);
  if (!trial.contract.clauses().empty()) keys["contract"] = trial.contract.name();
  if (const auto& tolerance = trial.check.tolerance) {
    keys["atol"] = number_text(tolerance->atol);
    keys["rtol"] = number_text(tolerance->rtol);
  } else {
    keys.erase("gate");
  }
  std::vector<std::string> words = subject.replay_words;
  for (std::string& word : flags_for(keys)) words.push_back(std::move(word));
  return shell_command(words);
}

Record Runner::record_of(const Subject& subject, const Job& job, const Trial& trial) const {
  // A capture replays wrong values, and nothing else that a kernel did.
  const bool needs_kernel =
      !subject.examine ||
      (went_wrong(trial.findings.outcome()) && (trial.replay.empty() || trial.findings.misbehaved));
  Record record{
      .id = id_of(job),
      .kernel = subject.name,
      .name = job.terms.name,
      .test = test_name(job),
      .problem = job.test_case.keys(),
      .findings = trial.findings,
      .replay = needs_kernel ? replay_of(subject, job) : trial.replay,
      .target = device_.target,
      .device = device_.name,
      .versions = device_.versions,
      .outputs_digest = trial.problem ? digest_of_outputs(*trial.problem) : trial.outputs_digest,
      .planted = subject.planted,
      .named = job.terms.is_named ? "case" : "kernel",
      .requests = job.requests,
      .expect = job.terms.expect,
      .gate = gate_for(trial.findings, options_.gate),
      .omissions = trial.omissions};
  // A guess that shows nothing is not held against a strict run.
  const Outcome outcome = trial.findings.outcome();
  const bool shows_nothing =
      !went_wrong(outcome) && (outcome != Outcome::pass || !trial.findings.gaps.empty());
  if (trial.is_undefined || (job.terms.is_speculative && shows_nothing)) {
    record.named = "nothing";
    record.expect = "inconclusive";
  }
  Findings& findings = record.findings;
  const auto miss = [&](const std::string& sentence, bool is_named) {
    (is_named && !job.terms.may_be_inconclusive() ? record.omissions : findings.gaps)
        .push_back(sentence);
  };
  for (const std::string& sentence : trial.left_out) miss(sentence, job.names("after"));
  if (const auto kind = non_finite_input(job.test_case); kind && went_wrong(findings.outcome()))
    findings.causes.insert(findings.causes.begin(), *kind);
  if (findings.outputs.empty()) return record;
  if (record.gate != "budget" && !findings.tolerance)
    findings.gaps.emplace_back("the case has no tolerance for the gate, so the budget decided");
  if (const auto unasked = subject.unasked_outputs.find(record.id);
      unasked != subject.unasked_outputs.end()) {
    for (const auto& [name, is_named] : unasked->second) {
      if (!trial.problem || !trial.problem->has(name))
        miss(fmt::format("the kernel returns no '{}' to judge", name), is_named);
    }
  }
  return record;
}

Trial Runner::tried(const Subject& subject, const Job& job, const TrialOptions& options) {
  const auto undefined = [](const std::string& reason) {
    return Trial{.findings = {Conclusion(Outcome::inconclusive, reason)}, .is_undefined = true};
  };
  Trial trial;
  try {
    trial = subject.examine ? subject.examine(job.test_case, options)
                            : try_case(bench_, subject.address, job.test_case, options);
    if (options.is_speculative && trial.findings.outcome() == Outcome::fail &&
        !is_fair_failure(job.test_case, trial))
      trial = undefined("correct kernels disagree on these inputs");
  } catch (const BadInput& error) {
    // A size that ulpwise chose may leave an example no valid indices.
    if (!options.is_speculative && (options.is_named || job.test_case.recipe().example == nullptr))
      throw;
    trial = undefined(error.what());
  }
  trial.history_start = worker_start_;
  trial.history_end = launched_.size();
  launched_.emplace_back(subject.address, job.test_case);
  if (trial.findings.outcome() == Outcome::crashed) start_afresh();
  return trial;
}

void Runner::start_afresh() {
  bench_.forget();
  if (bench_.forgets_all()) worker_start_ = launched_.size();
}

Trial Runner::attempt(const Subject& subject, const Job& job) {
  TrialOptions options = options_for(job);
  options.saves = true;
  options.probes = job.test_case.has("probe") ||
                   (job.test_case.recipe().example != nullptr && job.terms.name == example_name);
  Trial trial = tried(subject, job, options);
  if (options.probes && trial.problem && !went_wrong(trial.findings.outcome()))
    probe_for_leaks(probed(subject, job), trial.findings);
  return trial;
}

Record Runner::run(const Subject& subject, const Job& job) {
  if (job.test_case.wants_every_variant()) return run_every_variant(subject, job);
  const Stopwatch watch;
  double& spent = seconds_on_failures_[subject.address];
  is_late_ = options_.seconds > 0 && spent > std::max(options_.seconds / 4, least_for_failures);
  Trial trial = attempt(subject, job);
  if (!options_.invariant.empty() && trial.findings.outcome() == Outcome::pass)
    check_invariance(subject, job, trial);
  Record record = conclude(subject, job, std::move(trial));
  if (!went_wrong(record.findings.outcome())) return record;
  spent += watch.seconds();
  if (is_late_)
    record.findings.notes.emplace_back("not diagnosed, since earlier failures used up the time");
  return record;
}

Record Runner::conclude(const Subject& subject, const Job& job, Trial trial) {
  Record record = record_of(subject, job, trial);
  if (const Case& test_case = job.test_case;
      test_case.has("variant") && subject.ignores(test_case, "variant")) {
    record.findings.gaps.push_back(
        fmt::format("{} has no variants, so it ran as it always does", subject.name));
  } else if (test_case.has("variant") && !test_case.wants_every_variant() &&
             trial.variants.empty() && gated_outcome(record) == Outcome::pass) {
    (job.names("variant") ? record.omissions : record.findings.gaps)
        .push_back(fmt::format(
            "{} may have ignored the variant {}; it must list that variant, or decline keys that "
            "it does not know",
            subject.name, test_case.text("variant")));
  } else if (test_case.has("variant")) {
    record.variants = {result_of_variant(test_case.text("variant"), record)};
  }
  if (!went_wrong(gated_outcome(record))) return record;
  // Nothing that goes wrong from here on may cost the failure itself.
  try {
    Job whole = job;
    retry(subject, whole, trial, record);
    follow_up(subject, whole, record);
    if (options_.shrink && went_wrong(trial.findings.outcome()) &&
        cause_of(record) != depends_on_batch)
      shrink_failure(subject, whole, trial, record);
  } catch (const NoDevice& error) {
    record.findings.notes.push_back(fmt::format("it could not be run again: {}", error.what()));
  }
  save(subject, trial, record);
  return record;
}

void Runner::retry(const Subject& subject, Job& job, const Trial& trial, Record& record) {
  if (subject.replay_words.empty())
    record.findings.notes.push_back("run in process, on " + keys_text(job.identity()));
  if (trial.history_start == trial.history_end || cause_of(record) == depends_on_batch) return;
  if (!bench_.forgets_all()) {
    record.findings.notes.emplace_back(
        "other cases ran before it in this process; if it passes alone, it depends on them");
  }
  if (!retries(subject)) return;
  std::vector<Case> history;
  for (std::size_t i = trial.history_start; i < trial.history_end; ++i) {
    if (launched_[i].first == subject.address) history.push_back(launched_[i].second);
  }
  TrialOptions quietly = options_for(job);
  quietly.check.diagnose = false;
  const TrialOptions once{.ignore_limits = quietly.ignore_limits,
                          .scrutiny = Scrutiny::outputs_only};
  const auto dependence =
      dependence_of(job.test_case, history, [&](std::span<const Case> earlier, const Case& last) {
        start_afresh();
        for (const Case& each : earlier) tried(subject, {each}, once);
        const Findings again = tried(subject, {last}, quietly).findings;
        return went_wrong(gated_outcome({.findings = again, .gate = record.gate}));
      });
  if (!dependence) return;
  start_afresh();
  add_faults({dependence->cause}, record.findings);
  job.test_case = dependence->whole.value_or(job.test_case);
  record.replay = replay_of(subject, job);
}

Probed Runner::probed(const Subject& subject, const Job& job) {
  return probed_case(job.test_case, [this, &subject, &job](const Case& each, const Inputs& inputs) {
    TrialOptions options = options_for(job);
    options.scrutiny = Scrutiny::outputs_only;
    options.shared_inputs = &inputs;
    options.may_decline_values = true;
    const Trial trial = try_case(bench_, subject.address, each, options);
    if (trial.findings.outcome() == Outcome::crashed) start_afresh();
    return trial.problem;
  });
}

void Runner::follow_up(const Subject& subject, const Job& job, Record& record) {
  const TrialOptions options = options_for(job);
  Findings& findings = record.findings;
  if (!options.check.diagnose) return;
  if (!subject.examine && has_predictions(findings)) {
    const std::string seed = std::to_string(job.test_case.integer("seed") ^ 1);
    TrialOptions once = options;
    once.scrutiny = Scrutiny::outputs_only;
    if (const auto fresh = tried(subject, {job.test_case.changed({{"seed", seed}})}, once).problem)
      hold_causes(findings, *fresh);
  }
  if (!(needs_experiments(findings) || was_probed(findings)) ||
      ++followed_up_[subject.address] > most_followed_up)
    return;
  // A kernel with a reference has been probed where it was judged. Only values like the example's
  // are known to be among those that its reference is defined on.
  if (!subject.examine) {
    experiment(job.test_case, findings,
               [&](const Case& other) { return tried(subject, {other}, options).findings; });
    if (needs_probing(findings)) probe_failure(probed(subject, job), findings);
  }
  // These two shrink it in any case.
  if (options_.shrink || job.terms.is_speculative || !is_far_off(findings) ||
      !(needs_probing(findings) || was_probed(findings)))
    return;
  Terms terms = job.terms;
  terms.is_named = false;
  terms.is_speculative = true;
  const std::string needs = needs_of_failure(job.test_case, [&](const Case& smaller) {
    return glance(subject, {smaller, terms});
  });
  if (!needs.empty()) findings.notes.insert(findings.notes.begin(), needs);
}

void Runner::shrink_failure(const Subject& subject, Job job, Trial& trial, Record& record) {
  const TrialOptions options = options_for(job);
  const Shrunk shrunk = shrink(job.test_case, trial, [&](const Case& smaller) {
    Trial result = tried(subject, {smaller}, options);
    if (!retries(subject) || result.findings.outcome() != Outcome::fail) return result;
    start_afresh();
    return tried(subject, {smaller}, options);
  });
  job.test_case = shrunk.smallest;
  if (!shrunk.needs.empty()) record.findings.notes.push_back(shrunk.needs);
  const std::string replay = subject.examine ? attempt(subject, job).replay : "";
  record.findings.notes.push_back("shrunk to: " + (subject.examine || subject.replay_words.empty()
                                                       ? keys_text(job.identity())
                                                       : replay_of(subject, job)));
  if (!replay.empty()) record.findings.notes.push_back("the shrunk case's replay: " + replay);
}

void Runner::save(const Subject& subject, const Trial& trial, Record& record) const {
  if (!options_.save_failures || !trial.problem) return;
  try {
    const std::filesystem::path path =
        save_failure(*options_.save_failures, {subject.name, record.id},
                     {*trial.problem, trial.findings.contract, subject.name});
    record.findings.notes.push_back("saved as " + path.string());
  } catch (const BadInput& error) {
    record.findings.gaps.push_back(fmt::format("not saved as {}", error.what()));
  }
}

Trial Runner::glance(const Subject& subject, const Job& job) {
  TrialOptions options = options_for(job);
  options.scrutiny = Scrutiny::one_launch;
  options.check.diagnose = false;
  return tried(subject, job, options);
}

Trial Runner::launch(const Subject& subject, const Job& job) {
  TrialOptions options = options_for(job);
  options.scrutiny = Scrutiny::outputs_only;
  options.saves = true;
  return tried(subject, job, options);
}

}  // namespace ulpwise
