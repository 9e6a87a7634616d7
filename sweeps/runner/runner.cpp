#include "sweeps/runner/runner.hpp"

#include "cases/files/capture.hpp"
#include "kernels/catalogue.hpp"
#include "oracle/check.hpp"
#include "oracle/problem/vocabulary.hpp"
#include "reports/outcomes.hpp"
#include "sweeps/runner/shrink.hpp"

namespace ulpwise {

Subject Subject::builtin(std::string_view name) {
  const KernelEntry& entry = kernel_named(name);
  const std::string full(entry.name);
  return {full,
          full,
          std::string(entry.op),
          entry.is_fault(),
          {"ulpwise", "run", "--kernel", full},
          entry.is_vendor ? "cuda" : ""};
}

std::string Subject::full_name() const {
  return is_builtin(address) ? std::string(builtin_prefix) + name : name;
}

bool Subject::takes(const Job& job) const {
  const std::vector<std::string>& only = job.terms.kernels;
  const std::string own = full_name();
  const auto is_this = [&](const std::string& kernel) {
    return lists_kernel(kernel, own) || lists_kernel(kernel, own.substr(0, own.find('+')));
  };
  return job.test_case.op() == op &&
         (only.empty() || std::any_of(only.begin(), only.end(), is_this));
}

TrialOptions Runner::options_for(const Job& job) const {
  TrialOptions trial = options_.trial;
  trial.contract = job.terms.contract.with(trial.contract);
  trial.ignore_limits = trial.ignore_limits || job.terms.ignore_limits;
  trial.must_decline = job.terms.expect == Expect::declined && !options_.trial.ignore_limits;
  trial.must_run = job.terms.expect == Expect::runs;
  if (!trial.check.tolerance) trial.check.tolerance = job.terms.tolerance;
  if (trial.check.tolerance) trial.check.tolerance->reference = options_.tolerance_reference;
  trial.check.seed = job.test_case.integer("seed");
  return trial;
}

std::string Runner::replay_of(const Subject& subject, const Job& job) const {
  Keys keys = job.identity();
  keys.erase("op");
  for (const auto& [key, value] : options_.replay_keys) keys[key] = value;
  const TrialOptions trial = options_for(job);
  if (!trial.contract.clauses().empty()) keys["contract"] = trial.contract.name();
  if (const auto& tolerance = trial.check.tolerance) {
    keys["atol"] = number_text(tolerance->atol);
    keys["rtol"] = number_text(tolerance->rtol);
  }
  std::vector<std::string> words = subject.replay_words;
  for (std::string& word : flags_for(keys)) words.push_back(std::move(word));
  return shell_command(words);
}

Record Runner::record_of(const Subject& subject, const Job& job, const Trial& trial) const {
  return {.id = stable_id(job.identity()),
          .kernel = subject.name,
          .name = job.terms.name,
          .problem = job.test_case.keys(),
          .findings = trial.findings,
          .replay = replay_of(subject, job),
          .target = device_.target,
          .device = device_.name,
          .versions = device_.versions,
          .planted = subject.planted,
          .must_decline = job.terms.expect == Expect::declined,
          .gate = options_.gate};
}

Trial Runner::attempt(const Subject& subject, const Job& job) {
  return try_case(bench_, subject.address, job.test_case, options_for(job));
}

Record Runner::run(const Subject& subject, const Job& job) {
  Trial trial = attempt(subject, job);
  Record record = record_of(subject, job, trial);
  if (went_wrong(gated_outcome(record))) keep_failure(subject, job, std::move(trial), record);
  return record;
}

void Runner::keep_failure(const Subject& subject, Job job, Trial trial, Record& record) {
  if (options_.shrink && went_wrong(trial.findings.outcome())) {
    job.test_case = shrink(job.test_case, trial, [&](const Case& smaller) {
      return try_case(bench_, subject.address, smaller, options_for(job));
    });
    record.findings.notes.push_back("shrunk to: " + replay_of(subject, job));
  }
  if (!options_.save_failures || !trial.problem) return;
  std::string label = subject.name;
  std::replace_if(
      label.begin(), label.end(), [](unsigned char c) { return std::isalnum(c) == 0 && c != '+'; },
      '-');
  const std::filesystem::path path =
      *options_.save_failures / fmt::format("{}-{}.safetensors", label, record.id);
  naming_file(path, [&] {
    write_capture(path, {*trial.problem, trial.findings.contract, subject.name});
  });
  record.findings.notes.push_back("saved as " + path.string());
}

Trial Runner::launch(const Subject& subject, const Job& job) {
  TrialOptions options = options_for(job);
  options.scrutiny = Scrutiny::outputs_only;
  return try_case(bench_, subject.address, job.test_case, options);
}

void Runner::judge_together(std::span<Trial> trials, const Job& job) const {
  std::vector<Trial*> finished;
  std::vector<Answer> answers;
  for (Trial& trial : trials) {
    if (!trial.problem || trial.findings.outcome() != Outcome::pass) continue;
    finished.push_back(&trial);
    Answer& answer = answers.emplace_back(Answer{.contract = trial.findings.contract});
    for (const std::string& name : output_names(*trial.problem))
      answer.outputs.emplace(name, trial.problem->tensor(name));
  }
  if (finished.empty()) return;
  try {
    const std::vector<Verdict> verdicts =
        check_each(finished[0]->problem.value(), answers, options_for(job).check);
    for (std::size_t i = 0; i < finished.size(); ++i)
      finished[i]->findings = verdicts[i].findings();
  } catch (const BadInput& error) {
    for (Trial* trial : finished) trial->findings = without_answer(trial->findings.contract, error);
  }
}

}  // namespace ulpwise
