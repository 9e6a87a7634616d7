// What a terminal shows at the end of a run, above its counts.
#pragma once

#include <span>

#include "reports/record.hpp"

namespace ulpwise {

// A sweep takes a few lines for each kernel, unless `in_full`: then it gives every curve.
std::vector<std::string> closing_lines(std::span<const Record> records, bool in_full);

}  // namespace ulpwise
