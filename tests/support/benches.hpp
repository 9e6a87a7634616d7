#pragma once

#include "cases/suites/suite_file.hpp"
#include "oracle/problem/text.hpp"
#include "sweeps/runner/runner.hpp"
#include "sweeps/worker/worker_bench.hpp"
#include "tests/support/case_of.hpp"
#include "tests/support/tensors.hpp"

namespace ulpwise {

// The workers stand two folders above the test programs.
inline WorkerOptions worker_for(std::string_view target, TargetOptions options = {}) {
  return choose_worker(std::filesystem::canonical("/proc/self/exe").parent_path() / "../..", target,
                       {.target = std::move(options)});
}

}  // namespace ulpwise
