#pragma once

#include <functional>
#include <set>

#include "sweeps/runner/trial.hpp"

namespace ulpwise {

struct Shrunk {
  Case smallest;
  // A sentence on the keys with which alone it fails. Empty if no simpler case passed.
  std::string needs;
};

// A smaller and plainer case that fails with the same first cause. `trial` becomes that case's.
// The keys in `kept` stay as they are.
Shrunk shrink(Case failing, Trial& trial, const std::function<Trial(const Case&)>& attempt,
              const std::set<std::string>& kept = {});

// Shrinks it for that sentence alone, within an allowance of work.
std::string needs_of_failure(const Case& failing, const std::function<Trial(const Case&)>& glance);

}  // namespace ulpwise
