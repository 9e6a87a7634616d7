#pragma once

#include <functional>
#include <set>

#include "sweeps/runner/trial.hpp"

namespace ulpwise {

// A smaller and plainer case that fails with the same first cause. `trial` becomes that case's.
// The keys in `kept` stay as they are.
Case shrink(Case failing, Trial& trial, const std::function<Trial(const Case&)>& attempt,
            const std::set<std::string>& kept = {});

}  // namespace ulpwise
