// A sum whose parts are right but are joined with wrong factors, as when an online softmax rescales
// wrongly. The output is linear in those factors, so each row's are fitted freely.
#pragma once

#include "oracle/diagnosis/search.hpp"

namespace ulpwise::engine {

std::optional<Cause> misweighted_parts(const FailedOutput& failed, const Search& search);

}  // namespace ulpwise::engine
