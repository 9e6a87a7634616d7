// With the kernel at hand, other inputs can settle what one output leaves open.
#pragma once

#include <functional>

#include "cases/case.hpp"
#include "oracle/findings.hpp"

namespace ulpwise {

// Whether the values are wrong, and no cause or several fit them.
bool needs_experiments(const Findings& findings);

// Runs the case on inputs that make errors easy to read. It keeps the causes that those bear
// out, or takes one that they show.
void experiment(const Case& failing, Findings& findings,
                const std::function<Findings(const Case&)>& attempt);

}  // namespace ulpwise
