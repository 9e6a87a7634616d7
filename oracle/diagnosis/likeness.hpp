// A sum in a narrow type errs differently in each order of work. Where no usual order gives the
// kernel's very errors, it is known by what all orders have in common.
#pragma once

#include "oracle/diagnosis/search.hpp"

namespace ulpwise::engine {

// Where the sums that the output implies are numbers of a narrow type, or the errors have a
// mechanism's size and shape.
std::vector<Cause> causes_of_unknown_order(const FailedOutput& failed, const Search& search);

}  // namespace ulpwise::engine
