// A sum in a narrow type errs differently in each order of work. Where no usual order gives the
// kernel's very errors, it is known by what all orders have in common.
#pragma once

#include "oracle/diagnosis/search.hpp"

namespace ulpwise::engine {

// The sums that the output implies are numbers of a narrow type.
std::vector<Cause> sums_on_a_grid(const Specimen& specimen);
// The errors have the size of a mechanism's, and are large and small where its errors are.
std::vector<Cause> alike_in_size_and_shape(const Specimen& specimen, const Search& search);

}  // namespace ulpwise::engine
