// Other tools' descriptions of a problem, as people paste them in bug reports.
#pragma once

#include "cases/suites/suite.hpp"

namespace ulpwise {

// Nothing if the text is neither a TensileLite test nor holds a command that is known. `arch` says
// what the types that differ by chip mean. Tuning options are listed in the suite's notes, and so
// is each case that cannot be run as it is. Throws BadInput if no case is left.
std::optional<Suite> import_suite(std::string_view text, const std::string& file,
                                  std::string_view arch = {});

}  // namespace ulpwise
