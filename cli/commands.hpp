#pragma once

#include "cli/command.hpp"

namespace ulpwise {

inline std::vector<Command> all_commands() { return {}; }

}  // namespace ulpwise
