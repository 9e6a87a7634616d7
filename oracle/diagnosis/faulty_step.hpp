// Where no edit gives the kernel's output, a step may still be found that gives it with other
// values. That names the step and no mechanism.
#pragma once

#include "oracle/diagnosis/search.hpp"

namespace ulpwise::engine {

// One sentence. Nothing unless there are far more wrong elements than free numbers.
std::optional<std::string> faulty_step(const FailedOutput& failed, const Search& search);

}  // namespace ulpwise::engine
