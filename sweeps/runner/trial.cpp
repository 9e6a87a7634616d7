#include "sweeps/runner/trial.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "cases/inputs/generate.hpp"
#include "kernels/catalogue.hpp"
#include "oracle/budget/clauses.hpp"
#include "oracle/diagnosis/diagnosis.hpp"
#include "oracle/parallel.hpp"
#include "oracle/problem/vocabulary.hpp"
#include "sweeps/runner/outputs.hpp"
#include "sweeps/runner/room.hpp"

namespace ulpwise {
namespace {

constexpr std::string_view on_two_streams = "beside a launch on another stream";
constexpr std::string_view on_used_workspace =
    "on a workspace that a launch on other data had used";

Problem with_tensors(Problem problem, const Tensors& tensors) {
  for (const auto& [name, tensor] : tensors) problem.set(name, tensor);
  return problem;
}

bool has_wrong_nan(const Findings& findings) {
  return std::ranges::any_of(findings.outputs,
                             [](const OutputFindings& output) { return output.wrong_class > 0; });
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
    } catch (const LateRefusal& refusal) {
      if (trial_.problem) {
        miss_relaunches(fmt::format("the kernel declined one ({})", refusal.what()));
        if (!options_.may_decline_values) blame_for_choosing(refusal);
      } else {
        decline(refusal.what());
      }
    } catch (const NoRoom& error) {
      run_out_of_memory(error.what());
    } catch (const std::bad_alloc&) {
      run_out_of_memory("this process has no more memory");
    }
    add_faults(faults_, findings());
    return trial_;
  }

 private:
  Findings& findings() { return trial_.findings; }

  Launch launch_of(const Case& test_case, const Inputs& inputs) const {
    Problem problem = inputs.problem;
    for (const auto& [name, tensor] : inputs.problem.tensors()) {
      if (!inputs.placements.contains(name)) problem.erase(name);  // A formula's own constant.
    }
    // A stored formula holds its scalars as constants, and the kernel needs them by name.
    for (const auto& [key, value] : test_case.problem_keys()) problem.set(key, value);
    for (const std::string& name : output_names(problem)) {
      const Tensor& output = problem.tensor(name);
      problem.set(name, Tensor::view(output.type(), output.shape(), nullptr));
    }
    return {{problem, test_case.settings(), options_.ignore_limits}, inputs.placements};
  }

  Inputs generated(const Case& test_case) {
    require_room(outline(test_case), bench_.info());
    return generate(test_case);
  }

  void examine(const std::string& kernel) {
    bench_.load(kernel);
    offer_ = bench_.ask(launch_of(case_, outline(case_)));
    if (offer_.declined) return decline(*offer_.declined);
    trial_.variants = offer_.variants;
    // On `host`, only the built-in kernels go through the model of a matrix unit.
    const DeviceInfo device = bench_.info();
    const bool modelled = device.target != "host" || is_builtin(kernel);
    findings().contract = offer_.promises.contract.with(Contract("", modelled ? device.arch : ""))
                              .with(options_.contract);
    if (options_.must_decline) {
      if (bench_.refuses_late()) run({{launch_of(case_, generated(case_))}}, "");
      faults_.push_back({cause::not_declined, "the kernel accepted a case that it must decline"});
      return;
    }
    if (case_.has("after")) make_earlier_calls(kernel);

    const Inputs inputs =
        options_.shared_inputs != nullptr ? *options_.shared_inputs : generated(case_);
    const Launch launch = launch_of(case_, inputs);
    try {
      first_ = run({{launch}}, "");
    } catch (const LateRefusal& refusal) {
      require_other_values_declined(launch, refusal);
      throw;
    }
    trial_.problem = with_tensors(inputs.problem, first_);
    if (options_.scrutiny == Scrutiny::outputs_only) return;
    if (options_.shared_inputs == nullptr) judge_first();
    if (options_.scrutiny == Scrutiny::every_launch) {
      relaunch(launch, inputs.finite_twins);
      soak(launch);
    } else if (first_failed_) {
      add(never_written(first_, nullptr));
    }
  }

  void judge_first() {
    if (std::exchange(trial_.is_judged, true)) return;
    add_judgement(judge(first_, options_.check.diagnose), findings());
    // The outputs held poison, so their zeros were written.
    std::erase_if(findings().causes,
                  [](const Cause& guess) { return guess.name == cause::never_written; });
    first_failed_ = findings().outcome() == Outcome::fail;
  }

  void decline(const std::string& reason) {
    findings().conclusion.add(Outcome::declined, reason);
    if (options_.must_run)
      faults_.push_back({cause::wrongly_declined, "it must run, but: " + reason});
  }

  // Otherwise a kernel could decline just the values that it gets wrong.
  void require_other_values_declined(const Launch& launch, const LateRefusal& refusal) {
    if (options_.may_decline_values) return;
    Launch other = launch;
    give_other_data(case_, other.call.problem, other.placements);
    if (takes(other, [&] { run({{other}}, "on other values"); })) blame_for_choosing(refusal);
  }

  void blame_for_choosing(const LateRefusal& refusal) {
    faults_.push_back({cause::wrongly_declined,
                       fmt::format("it takes some values of these shapes, and declines others ({})",
                                   refusal.what())});
  }

  // What the first launch showed still stands.
  void miss_relaunches(const std::string& reason) {
    findings().gaps.push_back("not every relaunch was checked: " + reason);
    if (first_failed_) add(never_written(first_, nullptr));
  }

  void run_out_of_memory(const std::string& reason) {
    if (trial_.problem) miss_relaunches(reason);
    findings().conclusion.add(
        Outcome::inconclusive,
        fmt::format("{}: {}", trial_.problem ? "not run to the end" : "not run", reason));
  }

  // False if the kernel declines it, at once or late.
  template <typename Launches>
  bool takes(const Launch& outline, Launches launches) {
    if (bench_.ask(outline).declined) return false;
    try {
      launches();
    } catch (const LateRefusal&) {
      return false;
    }
    return true;
  }

  void make_earlier_calls(const std::string& kernel) {
    bench_.load(kernel);  // The question above may have filled a cache.
    for (const Case& earlier : case_.earlier_calls()) {
      if (!takes(launch_of(earlier, outline(earlier)),
                 [&] { run({{launch_of(earlier, generated(earlier))}}, "in an earlier call"); })) {
        add_once("the kernel declined an earlier call, which was left out", trial_.left_out);
      }
    }
  }

  Tensors run(const Round& round, std::string_view stage) {
    stage_ = stage;
    try {
      RoundResult result = bench_.run(round);
      faults_.insert(faults_.end(), result.trespasses.begin(), result.trespasses.end());
      for (const std::string& omission : result.omissions) add_once(omission, trial_.omissions);
      return std::move(result.outputs);
    } catch (const LateRefusal& refusal) {
      faults_.insert(faults_.end(), refusal.trespasses.begin(), refusal.trespasses.end());
      throw;
    }
  }

  static void add_once(const std::string& sentence, std::vector<std::string>& sentences) {
    if (std::ranges::count(sentences, sentence) == 0) sentences.push_back(sentence);
  }

  Findings judge(const Tensors& outputs, bool diagnose) {
    const Contract& contract = findings().contract;
    CheckOptions how = options_.check;
    how.diagnose = diagnose;
    try {
      return check(with_tensors(trial_.problem.value(), outputs), contract, how).findings();
    } catch (const BadInput& error) {
      return without_answer(contract, error);
    }
  }

  // How a relaunch departs from the first, if it does so by more than the kernel's promise allows.
  std::optional<std::string> departure(const Tensors& outputs) {
    auto changes = difference(first_, outputs);
    if (!changes || offer_.promises.deterministic) return changes;
    judge_first();
    const Findings again = judge(outputs, false);
    const bool is_alike = (again.outcome() == Outcome::fail) == first_failed_ &&
                          has_wrong_nan(again) == has_wrong_nan(findings());
    return is_alike ? std::nullopt : changes;
  }

  void add(const std::optional<Cause>& fault) {
    if (fault) faults_.push_back(*fault);
  }

  bool departs(const Round& round, std::string_view stage, const char* cause_name) {
    const auto changes = departure(run(round, stage));
    if (changes) faults_.push_back({cause_name, fmt::format("{}, {}", stage, *changes)});
    return changes.has_value();
  }

  void relaunch(const Launch& launch, const Tensors& finite_twins) {
    Launch twin = launch;
    twin.call.problem = with_tensors(launch.call.problem, finite_twins);
    Launch other = twin;
    give_other_data(case_, other.call.problem, other.placements);

    // One round changes three things at once. They are taken apart only if it matters.
    const Tensors second = run({{other, twin}, Guarding::finite_at_start}, on_two_streams);
    if (const auto unwritten = never_written(first_, &second)) return add(unwritten);
    if (const auto changes = departure(second)) return explain(*changes, launch, twin);
    if (first_failed_ || !faults_.empty()) return;

    if (offer_.workspace.bytes > 0) {
      departs({.launches = {launch}, .reuse_workspace = true}, on_used_workspace,
              cause::stale_workspace);
    }
    Launch bare = launch;
    for (const TensorEntry& entry : case_.vocabulary().tensors) {
      // All of a backward pass's outputs are optional, and one must stay.
      if (entry.role == Role::optional_output && first_.contains(entry.name) &&
          entry.name != output_names(launch.call.problem).front())
        bare.call.problem.erase(entry.name);
    }
    if (bare.call.problem.tensors().size() < launch.call.problem.tensors().size() &&
        offer_.promises.deterministic) {
      takes(bare,
            [&] { departs({{bare}}, "without the optional outputs", cause::not_repeatable); });
    }
  }

  void soak(const Launch& launch) {
    for (std::int64_t i = 1; i <= options_.repeats && faults_.empty(); ++i) {
      stop_if_asked();
      if (const auto changes = difference(first_, run({{launch}}, "on a repeat")))
        faults_.push_back({cause::not_repeatable, fmt::format("on repeat {}, {}", i, *changes)});
    }
  }

  void explain(const std::string& changes, const Launch& launch, const Launch& twin) {
    // The change is a fault already, whether or not the launches that name it can be made.
    const std::string evidence = fmt::format("{}, {}", on_two_streams, changes);
    const auto place = std::ssize(faults_);
    faults_.push_back({cause::not_repeatable, evidence});
    const bool named =
        departs({{launch}}, "on a plain repeat", cause::not_repeatable) ||
        departs({{twin}, Guarding::finite_at_start},
                "with other values in the padding, unused slots, scratch and outputs",
                cause::reads_unused_memory);
    faults_.erase(faults_.begin() + place);
    if (!named) faults_.push_back({cause::stale_workspace, evidence});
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

void add_faults(std::vector<Cause> faults, Findings& findings) {
  if (faults.empty()) return;
  findings.conclusion.add(Outcome::fail);
  findings.misbehaved = true;
  std::erase(findings.notes, no_cause_found);
  faults.insert(faults.end(), findings.causes.begin(), findings.causes.end());
  findings.causes.clear();
  for (const Cause& cause : faults) {
    const auto same_name = [&](const Cause& other) { return other.name == cause.name; };
    if (std::none_of(findings.causes.begin(), findings.causes.end(), same_name)) {
      findings.causes.push_back(cause);
    }
  }
}

void add_judgement(Findings judged, Findings& findings) {
  const Findings seen = std::exchange(findings, std::move(judged));
  findings.conclusion.add(seen.conclusion);
  findings.notes.insert(findings.notes.begin(), seen.notes.begin(), seen.notes.end());
  findings.gaps.insert(findings.gaps.begin(), seen.gaps.begin(), seen.gaps.end());
  add_faults(seen.causes, findings);
}

Findings without_answer(const Contract& contract, const BadInput& refusal) {
  if (const auto* mistake = dynamic_cast<const MisspeltClause*>(&refusal)) throw *mistake;
  return {.conclusion = Conclusion(
              Outcome::inconclusive,
              fmt::format("the kernel ran, but there is no right answer: {}", refusal.what())),
          .contract = contract};
}

Trial lost_device(const NoDevice& error) {
  return {{Conclusion(Outcome::crashed,
                      fmt::format("the device stopped answering ({})", error.what()))}};
}

Trial try_case(Bench& bench, const std::string& kernel, const Case& test_case,
               const TrialOptions& options) {
  Trial trial = Examination(bench, test_case, options).of(kernel);
  if (!went_wrong(trial.findings.outcome()) || !test_case.has("after") ||
      options.scrutiny == Scrutiny::outputs_only) {
    return trial;
  }

  bench.forget();
  TrialOptions quietly = options;
  quietly.check.diagnose = false;
  try {
    const Trial alone = try_case(bench, kernel, test_case.changed({{"after", "none"}}), quietly);
    if (alone.findings.outcome() != Outcome::pass) return trial;
    add_faults({{cause::depends_on_history,
                 fmt::format("the case passes alone, and fails after a call with {}",
                             test_case.text("after"))}},
               trial.findings);
  } catch (const NoDevice& error) {
    trial.findings.notes.push_back(fmt::format("it could not be tried alone: {}", error.what()));
  }
  return trial;
}

}  // namespace ulpwise
