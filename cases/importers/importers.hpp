// Other tools' descriptions of a problem, as people paste them in bug reports. Tuning options are
// listed in the suite's notes; an option that would change the result is refused by name.
#pragma once

#include "cases/suites/suite.hpp"

namespace ulpwise {

// Nothing if the text is none of the kinds below. All throw BadInput.
std::optional<Suite> import_suite(std::string_view text, const std::string& file);

Suite import_tensilelite(std::string_view text, const std::string& file);
// `words` follow the program's name.
Group import_hipblaslt_bench(const std::vector<std::string>& words,
                             std::vector<std::string>& ignored);
Group import_miopen_driver(const std::vector<std::string>& words,
                           std::vector<std::string>& ignored);

// Options with their values; a bare one has "true". An option given twice is refused.
Keys options_in(const std::vector<std::string>& words, std::string_view program);
// The note that lists them, if there are any.
void note_ignored(Suite& suite, std::vector<std::string> ignored);

}  // namespace ulpwise
