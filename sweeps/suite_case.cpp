// Built once for each target.
#include <ulpwise/operation.hpp>
#include <ulpwise/suite.hpp>

#include <algorithm>

#include "cases/example/declared.hpp"
#include "cases/recipe.hpp"
#include "cases/suites/suite_file.hpp"
#include "cases/suites/warnings.hpp"
#include "oracle/problem/text.hpp"
#include "reports/outcomes.hpp"
#include "sweeps/bench/local_bench.hpp"
#include "sweeps/runs/case_tests.hpp"
#include "sweeps/runs/earlier_results.hpp"

namespace ulpwise {

struct SuiteCase::Details {
  std::shared_ptr<CaseTests> tests;
  const Job* job;

  static std::vector<SuiteCase> all_of(const std::string& suite, const Subject& subject) {
    RunPlan plan{.suite = subject.own ? load_suite(suite, {}, {subject.own}) : load_suite(suite),
                 .subjects = {subject}};
    plan.jobs = jobs_of(plan.suite);
    std::ranges::move(idle_known_failures(plan.suite), std::back_inserter(plan.suite.warnings));
    const auto tests = std::make_shared<CaseTests>(std::move(plan));
    std::vector<SuiteCase> cases;
    for (const Job* job : tests->jobs())
      cases.emplace_back().details_ = std::make_shared<const Details>(Details{tests, job});
    return cases;
  }
};

std::vector<SuiteCase> SuiteCase::all_of(const std::string& suite, const std::string& op,
                                         const std::string& kernel_name) {
  const OwnRecipe own = is_saved_operation(op) ? saved_recipe(op) : nullptr;
  return Details::all_of(suite, {.name = kernel_name,
                                 .address = kernel_name,
                                 .op = normalised(own ? own->name : op, '-'),
                                 .own = own});
}

std::vector<SuiteCase> SuiteCase::all_of(const std::string& suite, const OwnOperation& op,
                                         const std::string& kernel_name) {
  const OwnRecipe own = declared_recipe(
      [op](const std::string& question) { return answer_for(op, question.c_str()); });
  return Details::all_of(
      suite,
      {.name = kernel_name, .address = kernel_name, .op = std::string(own->name), .own = own});
}

std::string SuiteCase::name() const {
  // Without their signs and points two names may be alike, so the id follows.
  std::string name = test_name(*details_->job) + "_" + id_of(*details_->job);
  std::ranges::replace_if(
      name, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
  return name;
}

CaseResult SuiteCase::run(const KernelFactory& make_kernel, const SuiteOptions& options) const {
  using Status = CaseResult::Status;
  const std::string id = id_of(*details_->job);
  const EarlierResults earlier({{"out", options.out}, {"test", id}});
  try {
    LocalBench bench(open_target({}),
                     {.make_kernel = [&](const std::string&) { return make_kernel(); }});
    Runner runner(bench,
                  {.trial = {.check = options.check},
                   .tolerance_reference = options.check.tolerance.value_or(Tolerance{}).reference,
                   .gate = options.gate ? gate_name(*options.gate) : ""});
    LedgerOptions keeping{.strict = options.strict};
    if (!options.out.empty()) keeping.folder = options.out;
    if (!options.baseline.empty())
      keeping.baseline = std::make_shared<BaselineResults>(options.baseline);
    Ledger ledger(keeping);
    details_->tests->run(*details_->job, runner, ledger);

    Record record = ledger.records().at(0);
    record.replay = "--gtest_filter='*" + id + "'";
    std::string account = describe(record);
    for (const std::string& warning : record.warnings)
      account += fmt::format("warning: {}\n", printable(warning));
    const Standing standing = ledger.standing();
    return {!standing.is_green()  ? Status::failed
            : standing.any_passed ? Status::passed
                                  : Status::skipped,
            account + standing.text()};
  } catch (const NoDevice& error) {
    earlier.disown(error.what());
    return {Status::no_device, error.what()};
  } catch (const std::exception& error) {
    earlier.disown(error.what());
    throw;
  }
}

}  // namespace ulpwise
