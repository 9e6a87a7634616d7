#pragma once

#include <ulpwise/verdict.hpp>

#include <string>
#include <vector>

namespace ulpwise {

// Which verdict counts, where a plain tolerance gives a second one.
enum class Gate { budget, tolerance, both };

// Throws BadInput for Gate::tolerance where no tolerance was given.
Outcome gated_outcome(const Verdict& verdict, Gate gate);

// What was asked for and not checked, a sentence each.
std::vector<std::string> gaps_in(const Verdict& verdict);

// For a reader: one line for a pass, and for a failure where it is, how large, and its likely
// cause.
std::string describe(const Verdict& verdict);

}  // namespace ulpwise
