#pragma once

#include <set>

#include "cases/case.hpp"
#include "sweeps/runner/trial.hpp"

namespace ulpwise {

// What a search tried, and what its passes speak for.
class Coverage {
 public:
  void add(const Case& test_case, const Trial& trial);
  // A departure from the example on which the kernel is wrong, and which it need not take.
  void add_unsupported(const std::string& keys) { unsupported_.push_back(keys); }

  std::int64_t passes() const { return passes_; }
  double budget_used() const { return budget_used_; }
  std::vector<std::string> account(double seconds) const;

 private:
  std::int64_t cases_ = 0, passes_ = 0;
  std::map<std::string, std::int64_t> others_;  // By what became of them.
  std::map<std::string, std::string> refusals_;
  std::vector<std::string> unsupported_;
  double budget_used_ = 0;
  std::map<std::string, std::set<std::string>> passed_;  // The values of each key.
};

}  // namespace ulpwise
