// What a suite probably does not mean, though it can be run as it stands.
#pragma once

#include "cases/suites/suite.hpp"

namespace ulpwise {

// A sentence each, with the file and line where there are any. Cases that are refused are left to
// jobs_of.
std::vector<std::string> likely_mistakes(const Suite& suite);
// Those that are well spelt, and match no case with or without the `overrides`.
std::vector<std::string> idle_known_failures(const Suite& suite, const Axes& overrides = {});

}  // namespace ulpwise
