// What the built-in suites and sweeps are for an operation that is known by an example.
#pragma once

#include "cases/suites/suite.hpp"

namespace ulpwise {

// The groups that a built-in suite has beyond those that it includes. Each key varies alone, and
// only the example counts as named by the user.
std::vector<Group> variations_in(std::string_view suite, const OwnRecipe& own);
// The usual values of that key, if it has any. Throws BadInput if it would change nothing.
std::vector<Group> variations_over(const std::string& key, const OwnRecipe& own);

}  // namespace ulpwise
