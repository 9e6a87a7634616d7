// Causes are named after the step and the edit. Some had other names first, and keep them.
#pragma once

#include <string>

namespace ulpwise {

std::string released_name(const std::string& cause);

}  // namespace ulpwise
