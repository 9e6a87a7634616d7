// Where in the formula an error enters, as far as the outputs tell. It names no mechanism.
#pragma once

#include "oracle/diagnosis/search.hpp"

namespace ulpwise::engine {

// A condition of the formula that holds for exactly the elements that are off.
std::optional<Cause> condition_of_errors(const FailedOutput& failed);
// An input whose infinities or NaN reach exactly the elements that are wrongly not finite.
std::optional<Cause> infinite_input(const FailedOutput& failed);
// Where the wrong elements are those at which some step is large, small or its row's largest.
std::optional<std::string> values_off(const FailedOutput& failed);
// A sentence for each thing that is known.
std::vector<std::string> locate(const FailedOutput& failed, const Search& search,
                                const Findings& findings);

}  // namespace ulpwise::engine
