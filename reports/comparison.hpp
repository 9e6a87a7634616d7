// What changed between two runs of the same cases.
#pragma once

#include <span>

#include "reports/record.hpp"

namespace ulpwise {

struct RunComparison {
  std::string text;
  std::int64_t shared = 0;  // Results that both runs have.
  bool regressed = false;
  bool incomplete = false;  // One of the runs lacks results that it planned.
};

// A regression is a new failure, a pass that became anything else, or a pass that is missing.
RunComparison compare_runs(std::span<const Record> before, std::span<const Record> after);

}  // namespace ulpwise
