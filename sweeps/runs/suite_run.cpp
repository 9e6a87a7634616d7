#include "oracle/problem/text.hpp"
#include "sweeps/runs/runs.hpp"

namespace ulpwise {

void run_suite(const RunPlan& plan, Runner& runner, Ledger& ledger) {
  plan.require_work();
  plan.require_tolerance(runner.options());
  const auto tasks = plan.tasks();
  std::vector<double> costs(tasks.size(), 1);
  for (std::size_t i = 0; i < tasks.size() && ledger.shard().count > 1; ++i)
    costs[i] = cost_of(*tasks[i].second);
  const std::vector<bool> mine = ledger.shard().share_of(costs);
  runner.open();
  RunFacts facts = plan.facts(runner);
  facts.pieces = std::ssize(tasks);
  facts.planned = std::count(mine.begin(), mine.end(), true);
  ledger.open(std::move(facts), plan.rerun_with(runner));

  std::string silence;
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    const auto [subject, job] = tasks[i];
    if (!mine[i] || ledger.find(subject->name, id_of(*job)) != nullptr) continue;
    try {
      if (silence.empty()) {
        Record record = runner.run(*subject, *job);
        plan.mark_if_known(tasks[i], record);
        if (is_left_out(record)) {
          ledger.leave_out();
        } else {
          ledger.add(std::move(record));
        }
        continue;
      }
    } catch (const NoDevice& error) {
      const Trial lost = lost_device(error);
      silence = lost.findings.reason();
      ledger.add_not_run(runner.record_of(*subject, *job, lost));
      continue;
    }
    ledger.add_not_run(runner.record_of(
        *subject, *job, {{Conclusion(Outcome::inconclusive, "not run: " + silence)}}));
  }
  ledger.close();
}

}  // namespace ulpwise
