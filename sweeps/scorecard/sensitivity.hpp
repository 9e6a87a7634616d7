// How small an error each budget catches, beside the error that kernels under it really make.
#pragma once

#include "sweeps/runs/runs.hpp"
#include "sweeps/worker/worker_bench.hpp"

namespace ulpwise {

// Both are shares of the rms of the exact output.
struct ErrorSize {
  double caught = 0;  // The smallest that fails. Infinite if none up to 8 does.
  double made = 0;

  double ratio() const { return caught / made; }
};

// Of one output of an operation's default case.
struct Sensitivity {
  std::string op, type, clause, output;
  std::string kernel;  // Of those that meet the contract, the one that errs most.
  bool needs_clause = false;
  ErrorSize uniform;      // Every element too large by one factor, beside the kernel's rms error.
  ErrorSize one_element;  // At the element where the kernel errs most.
};

// For each operation and type in the plan: under the default, and each clause that changes the
// budget. A planted fault whose cause is a clause is a sound kernel under it.
std::vector<Sensitivity> sensitivities(const RunPlan& plan, std::span<const Subject> kernels,
                                       const WorkerOptions& worker, const RunnerOptions& runner);

}  // namespace ulpwise
