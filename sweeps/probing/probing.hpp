// With the kernel at hand, changed inputs show which data reaches which output, and by how much.
// The formula says which should. docs/how-it-works/probing.md is the manual.
#pragma once

#include <ulpwise/problem.hpp>

#include <optional>

#include "oracle/findings.hpp"

namespace ulpwise {

// One call of a kernel, under the user's names.
struct Probed {
  Tensors inputs;  // Those whose values may be changed.
  Keys scalars;    // Real numbers, likewise.
  // Launches it with these in place of its own, and gives that problem with the kernel's outputs.
  // Empty if the kernel or the reference does not take them.
  std::function<std::optional<Problem>(const Tensors&, const Keys&)> launch;
  bool traces_each_launch = false;
};

// Whether the values are wrong, and no cause is certain.
bool needs_probing(const Findings& findings);

// Whether its first cause is one that probes have shown.
bool was_probed(const Findings& findings);
// A failure that is near its limit may pass on any other case, by chance.
bool is_far_off(const Findings& findings);

// Adds the wrong dependence that the probes show, as the first cause, and notes which values the
// failure needs.
void probe_failure(const Probed& probed, Findings& findings);

// Makes parts of the inputs large. The case fails if that reaches an output which it should not.
void probe_for_leaks(const Probed& probed, Findings& findings);

}  // namespace ulpwise
