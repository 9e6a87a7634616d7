#include "bringup/examiner.hpp"
#include "cases/suites/suite_file.hpp"
#include "kernels/catalogue.hpp"
#include "oracle/problem/text.hpp"
#include "reports/outcomes.hpp"
#include "sweeps/runs/runs.hpp"

namespace ulpwise {
namespace {

void examine_runs(const Examiner& examiner, const std::string& what, std::string_view kernel,
                  const std::string& suite, std::string_view only = {}, const Axes& keys = {}) {
  RunPlan plan{.suite = load_suite(suite), .subjects = {Subject::builtin(kernel)}};
  plan.choose_jobs(keys, only);
  const Contract contract = examiner.profile.contract();
  Runner runner(examiner.bench,
                {.trial = {.contract = contract},
                 .replay_keys = {{"target", examiner.profile.target}, {"arch", contract.arch()}}});
  Ledger ledger({});
  run_suite(plan, runner, ledger);
  const OutcomeCounts counts(ledger.records());
  const auto failure = std::find_if(ledger.records().begin(), ledger.records().end(), is_alarm);
  examiner.observe(what, "no failure", counts.summary(), ledger.standing().is_green(),
                   failure == ledger.records().end()
                       ? "See why nothing was judged, with ulpwise run --verbose"
                       : failure->replay);
}

}  // namespace

void examine_kernels(const Examiner& examiner) {
  for (const KernelEntry& entry : kernel_catalogue()) {
    if (entry.is_fault() ||
        (entry.is_vendor && !examiner.profile.versions.contains(std::string(entry.library()))))
      continue;
    examine_runs(examiner, fmt::format("smoke on {}", entry.name), entry.name, "smoke");
  }
  for (const std::string& reduction :
       split(entry_named(schedule_settings(), "reduction", "setting").choices, " ")) {
    examine_runs(examiner, fmt::format("Stream-K, {} reduction", reduction), "gemm", "standard",
                 "forced-schedules", {{"reduction", {reduction}}});
  }
  examine_runs(examiner, "scale edges on attention", "attention", "standard",
               "scale-edges,scale-guard");
  examine_runs(examiner, "scale edges on attention-persistent", "attention-persistent", "standard",
               "scale-edges");
}

}  // namespace ulpwise
