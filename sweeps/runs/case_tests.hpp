// A suite as ctest, GoogleTest and pytest run it: each case is a test, in any order and in any
// process. Together the tests are green exactly where the whole run would be.
#pragma once

#include "sweeps/runs/runs.hpp"

namespace ulpwise {

// Errors are BadInput.
class CaseTests {
 public:
  explicit CaseTests(RunPlan plan);
  CaseTests(const CaseTests&) = delete;

  const RunPlan& plan() const { return plan_; }
  // One for each test, whatever the number of kernels.
  const std::vector<const Job*>& jobs() const { return jobs_; }
  // For a kernel whose command names the test that is running.
  void replay_with(std::vector<std::string> words) {
    plan_.subjects[0].replay_words = std::move(words);
  }
  // The ledger's standing then says whether the test failed, and if not whether it passed.
  void run(const Job& job, Runner& runner, Ledger& ledger);

 private:
  // A test may be skipped only if its kernel is judged on other cases, and the run has a pass.
  void require_witnesses(const Subject& subject, Runner& runner, Record& record);
  bool has_witness(const Subject& subject, const std::string& request, Runner& runner,
                   bool (*will_do)(const Record&)) const;

  RunPlan plan_;
  std::vector<const Job*> jobs_;
  std::multimap<std::string, Task> tasks_;  // By id.
  // Each takes a pass over the whole suite, so it is worked out once.
  std::optional<RunFacts> facts_;
  std::map<std::pair<std::string, std::string>, bool> witnessed_;  // By kernel and request.
  std::optional<bool> any_passes_;
};

}  // namespace ulpwise
