#pragma once

#include <functional>

#include "sweeps/runner/trial.hpp"

namespace ulpwise {

// A smaller and plainer case that fails with the same first cause. `trial` becomes that case's.
Case shrink(Case failing, Trial& trial, const std::function<Trial(const Case&)>& attempt);

}  // namespace ulpwise
