// Runs a suite on every planted fault and every sound kernel, and counts catches and false alarms.
#pragma once

#include "sweeps/runs/runs.hpp"
#include "sweeps/scorecard/sensitivity.hpp"
#include "sweeps/scorecard/usual_rules.hpp"
#include "sweeps/worker/worker_bench.hpp"

namespace ulpwise {

struct FaultScore {
  std::string name, expected_cause;
  bool caught = false;
  std::string cause;   // The kernel's diagnosis from its first few failures, if it has one.
  std::string replay;  // Of the first failure.
  // A rule's rejection counts only on a case where it accepts the sound kernel.
  Rejections caught_by = {};

  bool is_named() const;
};

struct SoundScore {
  std::string name;
  std::int64_t runs = 0;  // Those that passed or failed.
  std::int64_t inconclusive = 0, known_failures = 0;
  double most_budget_used = 0;  // Of those that passed.
  std::array<std::int64_t, usual_rules.size()> rejected_by = {};
  std::vector<Record> false_alarms;
};

struct Scorecard {
  DeviceInfo device;
  std::vector<FaultScore> faults;
  std::vector<SoundScore> sound;
  std::vector<Sensitivity> sensitivities;
  bool compares_rules = true;

  bool is_clean() const;
  std::string text() const;
  std::string json() const;
};

struct ScorecardOptions {
  WorkerOptions worker;
  RunnerOptions runner;
  std::int64_t first_seed = 0, seeds = 1;  // For the sound kernels. Faults run on the first.
  // Without, a fault runs only until it is caught, and no sensitivity is measured.
  bool compares_rules = true;
};

Scorecard score(const RunPlan& plan, const ScorecardOptions& options);

}  // namespace ulpwise
