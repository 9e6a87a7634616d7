#pragma once

#include <ulpwise/problem.hpp>
#include <ulpwise/verdict.hpp>

#include <optional>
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

struct Assessment {
  bool is_green = false;
  bool has_gaps = false;
  std::string account;
};

// What `ulpwise check` would make of this verdict on this problem. With no gate, a tolerance that
// was given counts beside the budget. Throws as gated_outcome() does.
Assessment assess(const Problem& problem, const Verdict& verdict, std::optional<Gate> gate = {},
                  bool strict = false);
// The same for the verdict on a formula.
Assessment assess(const Verdict& verdict, std::optional<Gate> gate = {}, bool strict = false);

}  // namespace ulpwise
