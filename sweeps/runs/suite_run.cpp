#include "oracle/problem/text.hpp"
#include "sweeps/search/search.hpp"

namespace ulpwise {

void run_suite(const RunPlan& plan, Runner& runner, Ledger& ledger) {
  plan.require_work();
  plan.require_tolerance(runner.options());
  const auto tasks = plan.tasks();
  for (const auto& [subject, job] : tasks) {
    if (const std::string& key = runner.options().invariant; !key.empty())
      require_size_key(job->test_case, key);
  }
  std::vector<double> costs(tasks.size(), 1);
  for (std::size_t i = 0; i < tasks.size() && ledger.shard().count > 1; ++i)
    costs[i] = cost_of(*tasks[i].second);
  const std::vector<bool> mine = ledger.shard().share_of(costs);
  runner.open();
  RunFacts facts = plan.facts(runner);
  facts.pieces = std::ssize(tasks);
  facts.planned = std::count(mine.begin(), mine.end(), true);
  const bool searches = runner.options().seconds > 0 && facts.planned > 0;
  if (searches) {
    facts.planned += std::ssize(plan.subjects);
    auto cases = std::make_shared<std::set<CaseName>>(*facts.cases);
    for (const Subject& subject : plan.subjects) {
      for (std::int64_t shard = 0; shard < ledger.shard().count; ++shard)
        cases->emplace(subject.name, id_of_search(shard));
    }
    facts.cases = cases;
  }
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
  for (const Subject& subject : plan.subjects) {
    if (searches && silence.empty() &&
        ledger.find(subject.name, id_of_search(ledger.shard().index)) == nullptr)
      search(plan, subject, runner, ledger);
  }
  ledger.close();
}

}  // namespace ulpwise
