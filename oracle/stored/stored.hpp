// Reads the formula that a problem carries as text.
#pragma once

#include <ulpwise/formula.hpp>

namespace ulpwise {

using FormulaOf = Formula (*)(const Problem&);

// `of_catalogue` gives those of the operations that it calls. Throws BadInput.
Formula stored_formula(const Problem& problem, FormulaOf of_catalogue);

}  // namespace ulpwise
