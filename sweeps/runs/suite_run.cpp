#include <set>

#include "cases/inputs/generate.hpp"
#include "cases/recipe.hpp"
#include "oracle/problem/text.hpp"
#include "sweeps/runs/runs.hpp"

namespace ulpwise {

double cost_of(const Job& job) {
  double cost = 1e6 + recipe_of(job.test_case.op()).work(job.test_case);
  const Inputs inputs = outline(job.test_case);
  for (const auto& [name, tensor] : inputs.problem.tensors()) cost += 100 * static_cast<double>(tensor.size());
  return cost;
}

void RunPlan::require_work() const {
  for (const Subject& subject : subjects) {
    if (std::none_of(jobs.begin(), jobs.end(), [&](const Job& job) { return subject.takes(job); })) {
      refuse("no case of this run is for {}, which runs {}", in_quotes(subject.name), subject.op);
    }
  }
}

std::string RunPlan::configuration(const Runner& runner) const {
  Keys all = runner.options().replay_keys;
  all.erase("device");
  all["over"] = suite.swept_key;
  all["arch"] += runner.device().arch;
  all["contract"] = runner.options().trial.contract.name();
  for (const Subject& subject : subjects) all["kernels"] += subject.address + "\n";
  for (const Job& job : jobs) {
    const auto tolerance = runner.options().trial.check.tolerance ? runner.options().trial.check.tolerance : job.terms.tolerance;
    all["cases"] += stable_id(job.identity());
    if (tolerance) all["cases"] += fmt::format(" {} {} ", tolerance->atol, tolerance->rtol);
  }
  return stable_id(all);
}

void run_suite(const RunPlan& plan, Runner& runner, Ledger& ledger) {
  plan.require_work();
  std::vector<std::pair<const Subject*, const Job*>> tasks;
  std::vector<double> costs;
  for (const Subject& subject : plan.subjects) {
    std::set<std::string> ids;
    for (const Job& job : plan.jobs) {
      if (!subject.takes(job) || !ids.insert(stable_id(job.identity())).second) continue;
      tasks.emplace_back(&subject, &job);
      costs.push_back(ledger.shard().count > 1 ? cost_of(job) : 1);
    }
  }
  const std::vector<bool> mine = ledger.shard().share_of(costs);
  runner.open();
  ledger.open(plan.configuration(runner), std::count(mine.begin(), mine.end(), true));

  std::string silence;
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    const auto [subject, job] = tasks[i];
    if (!mine[i] || ledger.find(subject->name, stable_id(job->identity())) != nullptr) continue;
    try {
      if (silence.empty()) {
        Record record = runner.run(*subject, *job);
        record.known_failure = known_failure(plan.suite, *job, subject->name).value_or("");
        ledger.add(std::move(record));
        continue;
      }
    } catch (const NoDevice& error) {
      silence = fmt::format("not run: the device stopped answering ({})", error.what());
      ledger.add_not_run(runner.record_of(*subject, *job, {{.outcome = Outcome::crashed, .reason = silence}}));
      continue;
    }
    ledger.add_not_run(runner.record_of(*subject, *job, {{.outcome = Outcome::inconclusive, .reason = silence}}));
  }
}

}  // namespace ulpwise
