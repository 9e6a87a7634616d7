// Work is counted and not timed, so that a diagnosis can be repeated.
#pragma once

#include <ulpwise/formula.hpp>

namespace ulpwise::probing {

// Each in about a second of one core.
struct Work {
  double launch = 0, formula = 0, budgets = 0, trace = 0;

  double verdict() const { return launch + budgets + trace; }
};

Work work_of(const Formula& formula);

}  // namespace ulpwise::probing
