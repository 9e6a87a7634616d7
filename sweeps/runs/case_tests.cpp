#include "sweeps/runs/case_tests.hpp"

#include "reports/outcomes.hpp"

namespace ulpwise {

CaseTests::CaseTests(RunPlan plan) : plan_(std::move(plan)) {
  plan_.require_work();
  plan_.is_selection = true;
  for (const Task& task : plan_.tasks()) {
    const std::string id = id_of(*task.second);
    if (!tasks_.contains(id)) jobs_.push_back(task.second);
    tasks_.emplace(id, task);
  }
}

void CaseTests::run(const Job& job, Runner& runner, Ledger& ledger) {
  runner.open();
  if (!facts_) {
    plan_.require_tolerance(runner.options());
    RunPlan::require_no_search(runner.options(), "a test of one case");
    facts_ = plan_.facts(runner);
  }
  const std::string id = id_of(job);
  RunFacts facts = *facts_;
  facts.planned = std::ssize(tasks_);
  facts.part = facts.configuration + "-" + id;
  ledger.open(std::move(facts), plan_.rerun_with(runner));
  for (auto [entry, end] = tasks_.equal_range(id); entry != end; ++entry) {
    const auto [subject, own_job] = entry->second;
    if (ledger.find(subject->name, id) != nullptr) continue;
    try {
      Record record = runner.run(*subject, *own_job);
      plan_.mark_if_known(entry->second, record);
      require_witnesses(*subject, runner, record);
      ledger.add(std::move(record));
    } catch (const NoDevice& error) {
      ledger.add(runner.record_of(*subject, *own_job, lost_device(error)));
    }
  }
  ledger.close();
}

void CaseTests::require_witnesses(const Subject& subject, Runner& runner, Record& record) {
  const Standing alone = standing_of({&record, 1}, Extent::test);
  if (alone.any_passed || !alone.is_green()) return;
  if (!is_judged(gated_outcome(record))) {
    std::vector<std::string> requests{""};
    requests.insert(requests.end(), record.requests.begin(), record.requests.end());
    for (const std::string& request : requests) {
      const std::pair name(subject.name, request);
      if (!witnessed_.contains(name)) {
        witnessed_[name] = has_witness(subject, request, runner, [](const Record& other) {
          return is_judged(gated_outcome(other)) || is_alarm(other);
        });
      }
      if (!witnessed_[name]) return record.omissions.push_back(never_judged(subject.name, request));
    }
  }
  if (!any_passes_) {
    // One that fails will do, since its own test then fails.
    any_passes_ = std::ranges::any_of(plan_.subjects, [&](const Subject& each) {
      return has_witness(each, "", runner, [](const Record& other) {
        return gated_outcome(other) == Outcome::pass || is_alarm(other);
      });
    });
  }
  if (!*any_passes_) record.omissions.emplace_back("nothing passed");
}

bool CaseTests::has_witness(const Subject& subject, const std::string& request, Runner& runner,
                            bool (*will_do)(const Record&)) const {
  return std::ranges::any_of(plan_.jobs, [&](const Job& job) {
    if (!subject.takes(job) || (!request.empty() && std::ranges::count(job.requests, request) == 0))
      return false;
    Record record = runner.record_of(subject, job, runner.glance(subject, job));
    plan_.mark_if_known({&subject, &job}, record);
    return will_do(record);
  });
}

}  // namespace ulpwise
