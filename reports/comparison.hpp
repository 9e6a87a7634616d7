// What changed between two runs of the same cases.
#pragma once

#include <span>

#include "reports/standing.hpp"

namespace ulpwise {

struct RunComparison {
  std::string text;
  Standing standing;
};

// A regression is a new failure, a pass that became anything else, or a pass that is missing.
// It fails. Otherwise `after` stands as any run does, where all that `before` had was expected.
RunComparison compare_runs(std::span<const Record> before, std::span<const Record> after);

}  // namespace ulpwise
