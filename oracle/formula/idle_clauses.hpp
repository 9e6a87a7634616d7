#pragma once

#include "oracle/formula/stages.hpp"

namespace ulpwise::engine {

// A note for each clause of the contract that matches no step. Such a clause may be meant for
// another operation, so only one that misspells a clause of this formula throws MisspeltClause.
std::vector<std::string> notes_on_idle_clauses(Stages& stages);

}  // namespace ulpwise::engine
