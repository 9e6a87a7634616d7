// From a case to the tensors that a kernel is given.
#pragma once

#include "cases/case.hpp"
#include "cases/placement.hpp"

namespace ulpwise {

struct Inputs {
  // Resolved, with row-major tensors. Slots that must never reach the output hold NaN.
  Problem problem;
  Placements placements;
  // The tensors that have such slots again, with a large finite value in them instead.
  Tensors finite_twins;
};

// Types, shapes and placements only: the tensors have no memory. Throws BadInput.
Inputs outline(const Case& test_case);
// Outputs are zeros.
Inputs generate(const Case& test_case);
// Gives the first input unrelated values. If its placement gets a generator, it has no memory.
void give_other_data(Problem& problem, Placements& placements);

// The name of a pattern, or a number, in its one spelling. Throws BadInput.
std::string spell_values(std::string_view values);

}  // namespace ulpwise
