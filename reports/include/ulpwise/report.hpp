#pragma once

#include <ulpwise/verdict.hpp>

#include <string>

namespace ulpwise {

// Which verdict counts, where a plain tolerance gives a second one.
enum class Gate { budget, tolerance, both };

Outcome gated_outcome(const Verdict& verdict, Gate gate);

// For a reader: one line for a pass, and for a failure where it is, how large, and its likely
// cause.
std::string describe(const Verdict& verdict);

}  // namespace ulpwise
