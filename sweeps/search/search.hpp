// Goes on after a suite's fixed cases, for a time, with cases of its own. See
// docs/reference/search.md.
#pragma once

#include "sweeps/runs/runs.hpp"

namespace ulpwise {

// That of the record which a search leaves if it finds nothing.
std::string id_of_search(std::int64_t shard);

// From the subject's cases that have passed in the ledger. It adds a record for each cause that it
// finds, or else one that says what it covered.
void search(const RunPlan& plan, const Subject& subject, Runner& runner, Ledger& ledger);

}  // namespace ulpwise
