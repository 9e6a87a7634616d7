// A problem may carry its own formula as text, under the key `formula`, with `formula` for its op.
// Python's tracer writes it, and a capture keeps it. docs/reference/files.md gives the grammar.
#pragma once

#include <ulpwise/problem.hpp>

#include <vector>

namespace ulpwise {

bool stores_formula(const Problem& problem);
// The words of each line.
std::vector<std::vector<std::string>> stored_lines(const Problem& problem);

// What vocabulary.hpp has for an operation of the catalogue. These throw BadInput.
Problem resolve_stored(const Problem& problem);
std::vector<std::string> stored_outputs(const Problem& problem);
Type stored_leading_type(const Problem& problem);

}  // namespace ulpwise
