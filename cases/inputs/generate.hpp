// From a case to the tensors that a kernel is given.
#pragma once

#include "cases/case.hpp"
#include "cases/inputs/site.hpp"
#include "cases/placement.hpp"

namespace ulpwise {

struct Inputs {
  // Resolved, with row-major tensors. Slots that must never reach the output hold NaN. That of an
  // operation from outside the catalogue is a stored formula.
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
void give_other_data(const Case& test_case, Problem& problem, Placements& placements);

// The name of a pattern, or a number, in its one spelling. Throws BadInput.
std::string spell_values(std::string_view values);
// Its values. Throws BadInput.
using Values = std::function<double(const InputSite&)>;
Values values_named(std::string_view name);

// The row-major index in a tensor of shape `given` that stands at `index`, once that tensor is
// repeated or cut along each axis to fill `shape`.
std::int64_t repeated_index(std::int64_t index, const Shape& shape, const Shape& given);

}  // namespace ulpwise
