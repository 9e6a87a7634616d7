// Built once for each target.
#include <ulpwise/suite.hpp>

#include "cases/suites/suite_file.hpp"
#include "oracle/problem/text.hpp"
#include "reports/outcomes.hpp"
#include "sweeps/bench/local_bench.hpp"
#include "sweeps/runs/runs.hpp"

namespace ulpwise {

struct SuiteCase::Details {
  Subject subject;
  Job job;
  std::string known_failure;
};

std::vector<SuiteCase> SuiteCase::all_of(const std::string& suite, const std::string& op,
                                         const std::string& kernel_name) {
  RunPlan plan{.suite = load_suite(suite),
               .subjects = {{kernel_name, kernel_name, normalised(op)}}};
  plan.jobs = jobs_of(plan.suite);
  plan.require_work();
  std::vector<SuiteCase> cases;
  for (const auto& [subject, job] : plan.tasks()) {
    const std::string known = known_failure(plan.suite, *job, subject->full_name()).value_or("");
    cases.emplace_back().details_ = std::make_shared<const Details>(Details{*subject, *job, known});
  }
  return cases;
}

std::string SuiteCase::name() const { return test_name(details_->job); }

CaseResult SuiteCase::run(const KernelFactory& make_kernel, const SuiteOptions& options) const {
  using Status = CaseResult::Status;
  try {
    LocalBench bench(open_target({}),
                     {.make_kernel = [&](const std::string&) { return make_kernel(); }});
    Runner runner(bench,
                  {.trial = {.check = options.check},
                   .tolerance_reference = options.check.tolerance.value_or(Tolerance{}).reference,
                   .gate = gate_name(options.gate)});
    runner.open();
    Record record = runner.run(details_->subject, details_->job);
    record.known_failure = details_->known_failure;
    record.replay = "--gtest_filter='*" + name() + "'";
    record.findings.notes.push_back("run in process, on " + keys_text(details_->job.identity()));
    const bool passed = gated_outcome(record) == Outcome::pass;
    return {is_alarm(record) ? Status::failed
            : passed         ? Status::passed
                             : Status::skipped,
            describe(record)};
  } catch (const NoDevice& error) {
    return {Status::no_device, error.what()};
  }
}

}  // namespace ulpwise
