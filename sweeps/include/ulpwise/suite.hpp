// Runs a suite's cases on a kernel in this process. <ulpwise/gtest.hpp> is built on it.
#pragma once

#include <ulpwise/kernel.hpp>
#include <ulpwise/oracle.hpp>
#include <ulpwise/report.hpp>

#include <functional>
#include <memory>
#include <optional>

namespace ulpwise {

struct OwnOperation;

using KernelFactory = std::function<std::unique_ptr<Kernel>()>;

struct SuiteOptions {
  CheckOptions check;
  std::optional<Gate> gate;  // If unset, a tolerance that is given counts beside the budget.
  // Also fails a built-in case that is declined or inconclusive, and any case with a gap.
  bool strict = false;
  std::string baseline;  // Earlier results. What passed there must be judged.
  std::string out;       // A folder for the results of the tests.
};

struct CaseResult {
  enum class Status {
    passed,
    failed,
    skipped,  // Not judged, as the suite allows, or listed as a known failure.
    no_device,
  } status;
  std::string account;
};

class SuiteCase {
 public:
  // The cases of one operation in a built-in suite or a file, for a kernel of this name. `op` is
  // built in, or the file of a saved one, or your own. Throws BadInput.
  static std::vector<SuiteCase> all_of(const std::string& suite, const std::string& op,
                                       const std::string& kernel_name);
  static std::vector<SuiteCase> all_of(const std::string& suite, const OwnOperation& op,
                                       const std::string& kernel_name);

  // Of letters, digits and underscores, and the same from run to run.
  std::string name() const;
  // On the target of the library that is linked: ulpwise::suite_host, suite_cuda or suite_hip.
  CaseResult run(const KernelFactory& make_kernel, const SuiteOptions& options = {}) const;

 private:
  struct Details;
  std::shared_ptr<const Details> details_;
};

}  // namespace ulpwise
