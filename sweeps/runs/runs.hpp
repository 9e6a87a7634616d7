// A whole suite, or a whole sweep, on some kernels. Errors are BadInput.
#pragma once

#include "sweeps/runner/runner.hpp"
#include "sweeps/runs/ledger.hpp"

namespace ulpwise {

struct RunPlan {
  Suite suite;
  std::vector<Job> jobs;
  std::vector<Subject> subjects;
  bool left_out_a_tolerance = false;  // keep_case() dropped a job that has one.

  // Expands the suite. `only` names groups, between commas, or is empty for all.
  void choose_jobs(const Axes& overrides, std::string_view only);
  // By the end of its test_name(); an empty name keeps all.
  void keep_case(std::string_view name);
  // Refuses a kernel that no job is for.
  void require_work() const;
  // Refuses a gate that no job has a tolerance for.
  void require_tolerance(const RunnerOptions& options) const;
  // The suite's own, and one for each kernel that a group lists and nobody knows.
  std::vector<std::string> warnings() const;
  // Each kernel with each distinct job that is for it.
  std::vector<std::pair<const Subject*, const Job*>> tasks() const;
  // All but the counts. The runner is open.
  RunFacts facts(const Runner& runner) const;
};

// If the device stops answering, the rest are recorded as not run.
void run_suite(const RunPlan& plan, Runner& runner, Ledger& ledger);
// Each reference serves all the kernels. Where a verdict changes, the edge is found by bisection.
// If the device stops answering, the sweep ends with what it has.
void run_sweep(const RunPlan& plan, Runner& runner, Ledger& ledger);

// Writes the report, and returns the summary for a reader.
std::string finish_run(const RunPlan& plan, const Runner& runner, const Ledger& ledger);

// A shard that was left nothing to do has not failed.
int exit_status_of(const Ledger& ledger, bool strict);

// The group's name and the id, in letters, digits and underscores.
std::string test_name(const Job& job);

// In multiplications, with a share for what any case costs.
double cost_of(const Job& job);

}  // namespace ulpwise
