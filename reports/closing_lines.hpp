// What a terminal shows at the end of a run, above its counts.
#pragma once

#include <span>

#include "reports/record.hpp"

namespace ulpwise {

enum class Detail {
  beside_result,  // The run's one result has just been shown, and is not repeated.
  usual,          // A sweep takes a few lines for each kernel.
  full,           // A sweep gives every curve.
};

std::vector<std::string> closing_lines(std::span<const Record> records, Detail detail);

}  // namespace ulpwise
