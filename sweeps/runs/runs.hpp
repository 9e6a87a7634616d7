// A whole suite, or a whole sweep, on some kernels. Errors are BadInput.
#pragma once

#include "sweeps/runner/runner.hpp"
#include "sweeps/runs/ledger.hpp"

namespace ulpwise {

using Task = std::pair<const Subject*, const Job*>;

struct RunPlan {
  Suite suite;
  std::vector<Job> jobs;
  std::vector<Subject> subjects;
  std::set<std::string> given_keys;   // Those whose values the user chose for the whole run.
  bool is_selection = false;          // Of groups, or of a case.
  bool names_its_op = false;          // So the suite's other operations are left out on purpose.
  bool left_out_a_tolerance = false;  // keep_case() dropped a job that has one.

  // Expands the suite. `only` names groups, between commas, or is empty for all.
  void choose_jobs(const Axes& overrides, std::string_view only);
  // As is_called() finds it; an empty name keeps all.
  void keep_case(std::string_view name);
  // Refuses a kernel that no job is for.
  void require_work() const;
  static void require_no_search(const RunnerOptions& options, std::string_view what);
  // Refuses a gate that no job has a tolerance for.
  void require_tolerance(const RunnerOptions& options) const;
  // The suite's own, and one for each kernel that it lists and nobody knows.
  std::vector<std::string> warnings() const;
  // Each kernel with each distinct job that is for it.
  std::vector<Task> tasks() const;
  // All but the counts. The runner is open.
  RunFacts facts(const Runner& runner) const;
  // For a ledger that resumes. It refers to the plan and the runner.
  Ledger::Rerun rerun_with(Runner& runner) const;
  // Adds the suite's reason, if it lists the record's outcome.
  void mark_if_known(const Task& task, Record& record) const;
};

// If the device stops answering, the rest are recorded as not run.
void run_suite(const RunPlan& plan, Runner& runner, Ledger& ledger);
// Each reference serves all the kernels. Where a verdict changes, the edge is found by bisection.
// If the device stops answering, the sweep ends with what it has.
void run_sweep(const RunPlan& plan, Runner& runner, Ledger& ledger);

// For a reader, once the run has ended.
std::string summary_of(const RunPlan& plan, const Runner& runner, const Ledger& ledger,
                       Detail detail = Detail::usual);

// The group's name and the id, in letters, digits and underscores.
std::string short_name(const Job& job);
// By its test_name(), or by the end of its short_name().
bool is_called(const Job& job, std::string_view name);

// In multiplications, with a share for what any case costs.
double cost_of(const Job& job);

}  // namespace ulpwise
