// Searches the inputs for one that reaches an output wrongly.
#pragma once

#include "sweeps/probing/reading.hpp"

namespace ulpwise::probing {

struct Dependences {
  std::optional<Cause> cause;
  std::optional<Cause> partial;  // It accounts for some of the elements that are off.
  std::optional<Cause> onset;    // Of a recurrence: the first step that is wrong.
  // Many faults spare the first step, which has nothing before it. A later onset says more.
  bool is_late = false;
};

// `found` holds the best so far when this throws Stopped.
void find_dependences(Prober& prober, const std::string& output, const Elements& off,
                      Dependences& found);

}  // namespace ulpwise::probing
