// A whole suite, or a whole sweep, on some kernels. Errors are BadInput.
#pragma once

#include "sweeps/runner/runner.hpp"
#include "sweeps/runs/ledger.hpp"

namespace ulpwise {

struct RunPlan {
  Suite suite;
  std::vector<Job> jobs;
  std::vector<Subject> subjects;

  // Refuses a kernel that no job is for.
  void require_work() const;
  // Names all that decides the results.
  std::string configuration(const Runner& runner) const;
};

// If the device stops answering, the rest are recorded as not run.
void run_suite(const RunPlan& plan, Runner& runner, Ledger& ledger);
// Each reference serves all the kernels. Where a verdict changes, the edge is found by bisection.
void run_sweep(const RunPlan& plan, Runner& runner, Ledger& ledger);

// In multiplications, with a share for what any case costs.
double cost_of(const Job& job);

}  // namespace ulpwise
