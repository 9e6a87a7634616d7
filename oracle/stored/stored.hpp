// The formula that a problem carries as text.
#pragma once

#include <ulpwise/formula.hpp>

namespace ulpwise {

using FormulaOf = Formula (*)(const Problem&);

// `of_catalogue` gives those of the operations that it calls. Throws BadInput.
Formula stored_formula(const Problem& problem, FormulaOf of_catalogue);
// For the outputs that its problem holds. It reads no tensor's elements. Throws BadInput.
std::string stored_text(const Formula& formula);

// Starts an answer of ulpwise_operation() that is an error's message.
constexpr std::string_view refusal_mark = "refused: ";

}  // namespace ulpwise
