// Other values for an example's integer and boolean inputs, which stay as valid as its own.
#pragma once

#include "cases/example/example.hpp"

namespace ulpwise {

inline constexpr CaseKey indices_key{"indices", spell_choice, "",
                                     "Other values for an example's indices and masks",
                                     "random clustered extreme"};

// As `indices` says. Without it, only where repeating the example's would break their pattern.
void vary_indices(const Case& test_case, const Problem& problem);

}  // namespace ulpwise
