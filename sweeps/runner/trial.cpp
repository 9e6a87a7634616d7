#include "sweeps/runner/trial.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "cases/inputs/generate.hpp"
#include "kernels/catalogue.hpp"
#include "oracle/diagnosis/diagnosis.hpp"
#include "oracle/problem/vocabulary.hpp"
#include "sweeps/runner/outputs.hpp"

namespace ulpwise {
namespace {

constexpr std::string_view on_two_streams = "beside a launch on another stream";
constexpr std::string_view on_used_workspace =
    "on a workspace that a launch on other data had used";

Problem with_tensors(Problem problem, const Tensors& tensors) {
  for (const auto& [name, tensor] : tensors) problem.set(name, tensor);
  return problem;
}

// Puts `causes` first, and keeps one of each name.
void lead_with(std::vector<Cause> causes, Findings& findings) {
  causes.insert(causes.end(), findings.causes.begin(), findings.causes.end());
  findings.causes.clear();
  for (const Cause& cause : causes) {
    const auto same_name = [&](const Cause& other) { return other.name == cause.name; };
    if (std::none_of(findings.causes.begin(), findings.causes.end(), same_name)) {
      findings.causes.push_back(cause);
    }
  }
}

class Examination {
 public:
  Examination(Bench& bench, const Case& test_case, const TrialOptions& options)
      : bench_(bench), case_(test_case), options_(options) {}

  Trial of(const std::string& kernel) {
    try {
      examine(kernel);
    } catch (const Crash& crash) {
      report(crash);
    } catch (const LateRefusal& reason) {
      if (!trial_.problem) decline(reason.what());
    } catch (const NoRoom& error) {
      findings().conclusion.add(Outcome::inconclusive, fmt::format("not run: {}", error.what()));
    }
    if (!faults_.empty()) std::erase(findings().notes, no_cause_found);
    if (!faults_.empty()) findings().conclusion.add(Outcome::fail);
    findings().misbehaved = !faults_.empty();
    lead_with(faults_, findings());
    return trial_;
  }

 private:
  Findings& findings() { return trial_.findings; }

  Launch launch_of(const Case& test_case, const Inputs& inputs) const {
    return {{inputs.problem, test_case.settings(), options_.ignore_limits}, inputs.placements};
  }

  void examine(const std::string& kernel) {
    bench_.load(kernel);
    offer_ = bench_.ask(launch_of(case_, outline(case_)));
    if (offer_.declined) return decline(*offer_.declined);
    // On `host`, only the built-in kernels go through the model of a matrix unit.
    const DeviceInfo device = bench_.info();
    const bool modelled = device.target != "host" || is_builtin(kernel);
    findings().contract = offer_.promises.contract.with(Contract("", modelled ? device.arch : ""))
                              .with(options_.contract);
    if (options_.must_decline) {
      faults_.push_back({cause::not_declined, "the kernel accepted a case that it must decline"});
      return;
    }
    if (case_.has("after")) make_earlier_calls(kernel);

    const Inputs inputs = generate(case_);
    const Launch launch = launch_of(case_, inputs);
    first_ = run({{launch}}, "").back();
    trial_.problem = with_tensors(inputs.problem, first_);
    if (options_.scrutiny == Scrutiny::outputs_only) return;
    findings() = judge(first_, options_.check.diagnose);
    first_failed_ = findings().outcome() == Outcome::fail;
    if (options_.scrutiny == Scrutiny::every_launch) {
      relaunch(launch, inputs.finite_twins);
    } else if (first_failed_) {
      add(never_written(first_, nullptr));
    }
  }

  void decline(const std::string& reason) {
    findings() = {.conclusion = Conclusion(Outcome::declined, reason)};
    if (options_.must_run)
      faults_.push_back({cause::wrongly_declined, "it must run, but: " + reason});
  }

  void make_earlier_calls(const std::string& kernel) {
    bench_.load(kernel);  // The question above may have filled a cache.
    for (const Case& earlier : case_.earlier_calls()) {
      if (bench_.ask(launch_of(earlier, outline(earlier))).declined) {
        findings().notes.emplace_back("the kernel declined an earlier call, which was left out");
      } else {
        run({{launch_of(earlier, generate(earlier))}}, "in an earlier call");
      }
    }
  }

  std::vector<Tensors> run(const Round& round, std::string_view stage) {
    stage_ = stage;
    RoundResult result = bench_.run(round);
    faults_.insert(faults_.end(), result.trespasses.begin(), result.trespasses.end());
    return std::move(result.outputs);
  }

  Findings judge(const Tensors& outputs, bool diagnose) {
    Findings judged{.contract = findings().contract};
    CheckOptions how = options_.check;
    how.diagnose = diagnose;
    try {
      judged =
          check(with_tensors(trial_.problem.value(), outputs), judged.contract, how).findings();
    } catch (const BadInput& error) {
      judged = without_answer(judged.contract, error);
    }
    judged.notes.insert(judged.notes.begin(), findings().notes.begin(), findings().notes.end());
    return judged;
  }

  // How a relaunch departs from the first, if it does so by more than the kernel's promise allows.
  std::optional<std::string> departure(const Tensors& outputs) {
    auto changes = difference(first_, outputs);
    if (!changes || offer_.promises.deterministic) return changes;
    const bool failed = judge(outputs, false).outcome() == Outcome::fail;
    return failed == first_failed_ ? std::nullopt : changes;
  }

  void add(const std::optional<Cause>& fault) {
    if (fault) faults_.push_back(*fault);
  }

  bool departs(const Round& round, std::string_view stage, const char* cause_name) {
    const auto changes = departure(run(round, stage).back());
    if (changes) faults_.push_back({cause_name, fmt::format("{}, {}", stage, *changes)});
    return changes.has_value();
  }

  void relaunch(const Launch& launch, const Tensors& finite_twins) {
    Launch twin = launch, other = launch;
    twin.call.problem = with_tensors(launch.call.problem, finite_twins);
    other.call.problem = with_other_data(twin.call.problem);

    // One round changes three things at once. They are taken apart only if it matters.
    const Tensors second = run({{other, twin}, Guarding::finite_at_start}, on_two_streams).back();
    if (const auto unwritten = never_written(first_, &second)) return add(unwritten);
    if (const auto changes = departure(second)) return explain(*changes, launch, twin);
    if (first_failed_ || !faults_.empty()) return;

    if (offer_.workspace.bytes > 0) {
      departs({.launches = {launch}, .reuse_workspace = true}, on_used_workspace,
              cause::stale_workspace);
    }
    const std::vector<std::string> outputs = output_names(launch.call.problem);
    if (outputs.size() > 1 && offer_.promises.deterministic) {
      Launch bare = launch;
      for (std::size_t i = 1; i < outputs.size(); ++i) bare.call.problem.erase(outputs[i]);
      if (bench_.ask(bare).declined) return;
      departs({{bare}}, "without the optional outputs", cause::not_repeatable);
    }
  }

  void explain(const std::string& changes, const Launch& launch, const Launch& twin) {
    if (departs({{launch}}, "on a plain repeat", cause::not_repeatable)) return;
    if (departs({{twin}, Guarding::finite_at_start},
                "with other values in the padding, unused slots, scratch and outputs",
                cause::reads_unused_memory)) {
      return;
    }
    faults_.push_back({cause::stale_workspace, fmt::format("{}, {}", on_two_streams, changes)});
  }

  void report(const Crash& crash) {
    Cause how = crash.cause();
    const bool stale =
        stage_ == on_used_workspace || (stage_ == on_two_streams && how.name == cause::hang);
    if (stale) {
      faults_.push_back({cause::stale_workspace, fmt::format("it ends alone, but not {}", stage_)});
    } else if (!stage_.empty() && stage_ != on_two_streams) {
      how.evidence += fmt::format(", {}", stage_);
    }
    faults_.push_back(how);
    findings().conclusion.add(Outcome::crashed, how.evidence);
  }

  Bench& bench_;
  const Case& case_;
  const TrialOptions& options_;
  Offer offer_;
  std::string_view stage_;
  Tensors first_;
  bool first_failed_ = false;
  std::vector<Cause> faults_;
  Trial trial_;
};

}  // namespace

Findings without_answer(const Contract& contract, const BadInput& refusal) {
  return {.conclusion = Conclusion(
              Outcome::inconclusive,
              fmt::format("the kernel ran, but there is no right answer: {}", refusal.what())),
          .contract = contract};
}

Trial try_case(Bench& bench, const std::string& kernel, const Case& test_case,
               const TrialOptions& options) {
  Trial trial = Examination(bench, test_case, options).of(kernel);
  if (!went_wrong(trial.findings.outcome()) || !test_case.has("after")) return trial;

  bench.forget();
  TrialOptions quietly = options;
  quietly.check.diagnose = false;
  const Trial alone = try_case(bench, kernel, test_case.changed({{"after", "none"}}), quietly);
  if (alone.findings.outcome() == Outcome::pass && options.scrutiny != Scrutiny::outputs_only) {
    lead_with({{cause::depends_on_history,
                fmt::format("the case passes alone, and fails after a call with {}",
                            test_case.text("after"))}},
              trial.findings);
    trial.findings.misbehaved = true;
  }
  return trial;
}

}  // namespace ulpwise
