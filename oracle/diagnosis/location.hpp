// Where in the formula an error enters, as far as the outputs tell. It names no mechanism.
#pragma once

#include "oracle/diagnosis/search.hpp"

namespace ulpwise::engine {

// A condition of the formula that holds for exactly the elements that are off.
std::optional<Cause> condition_of_errors(const Specimen& specimen);
// An input whose infinities or NaN reach exactly the elements that are wrongly not finite.
std::optional<Cause> infinite_input(const Specimen& specimen);
// A sentence for each thing that is known.
std::vector<std::string> locate(const Specimen& specimen, const Search& search,
                                const Findings& findings);

}  // namespace ulpwise::engine
