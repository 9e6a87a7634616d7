#include "oracle/numbers/format.hpp"
#include "oracle/problem/text.hpp"
#include "reports/outcomes.hpp"
#include "sweeps/runner/stopwatch.hpp"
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

  // With a time to keep to, a kernel that has failed for long has said enough.
  const double most_failing = searches ? std::max(runner.options().seconds / 2, 6.0) : infinity;
  std::map<const Subject*, double> failing;
  std::string silence;
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    const auto [subject, job] = tasks[i];
    if (!mine[i] || ledger.find(subject->name, id_of(*job)) != nullptr) continue;
    try {
      if (silence.empty() && (job->terms.is_named || failing[subject] < most_failing)) {
        const Stopwatch watch;
        Record record = runner.run(*subject, *job);
        plan.mark_if_known(tasks[i], record);
        if (is_alarm(record)) failing[subject] += watch.seconds();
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
    const std::string reason = silence.empty() ? "earlier failures used up the time" : silence;
    ledger.add_not_run(runner.record_of(
        *subject, *job, {{Conclusion(Outcome::inconclusive, "not run: " + reason)}}));
  }
  for (const Subject& subject : plan.subjects) {
    if (searches && silence.empty() &&
        ledger.find(subject.name, id_of_search(ledger.shard().index)) == nullptr)
      search(plan, subject, runner, ledger);
  }
  ledger.close();
}

}  // namespace ulpwise
