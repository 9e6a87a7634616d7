// A formula as text, which a problem carries under the key `formula`, with `formula` for its op.
// Python's tracer writes it, and a capture keeps it. docs/files.md gives the grammar.
#pragma once

#include <ulpwise/formula.hpp>

namespace ulpwise {

bool stores_formula(const Problem& problem);

// All of these throw BadInput.
Formula stored_formula(const Problem& problem);
// What vocabulary.hpp has for an operation of the catalogue.
Problem resolve_stored(const Problem& problem);
std::vector<std::string> stored_outputs(const Problem& problem);
Type stored_leading_type(const Problem& problem);

}  // namespace ulpwise
