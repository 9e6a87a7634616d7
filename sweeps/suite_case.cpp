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
  std::vector<std::string> warnings;
};

std::vector<SuiteCase> SuiteCase::all_of(const std::string& suite, const std::string& op,
                                         const std::string& kernel_name) {
  RunPlan plan{.suite = load_suite(suite),
               .subjects = {{kernel_name, kernel_name, normalised(op, '-')}}};
  plan.jobs = jobs_of(plan.suite);
  plan.require_work();
  const std::vector<std::string> warnings = plan.warnings();
  std::vector<SuiteCase> cases;
  for (const auto& [subject, job] : plan.tasks()) {
    const std::string known = known_failure(plan.suite, *job, subject->full_name()).value_or("");
    cases.emplace_back().details_ =
        std::make_shared<const Details>(Details{*subject, *job, known, warnings});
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
    record.warnings = details_->warnings;
    std::string account = describe(record);
    for (const std::string& warning : record.warnings)
      account += fmt::format("warning: {}\n", printable(warning));
    const OutcomeCounts counts({&record, 1});
    const bool failed = is_alarm(record) || (options.strict && !counts.is_all_checked());
    return {failed                                   ? Status::failed
            : gated_outcome(record) == Outcome::pass ? Status::passed
                                                     : Status::skipped,
            account};
  } catch (const NoDevice& error) {
    return {Status::no_device, error.what()};
  }
}

}  // namespace ulpwise
