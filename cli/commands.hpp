#pragma once

#include "cli/command.hpp"

namespace ulpwise {

Command check_command();
Command reference_command();
Command run_command();
Command sweep_command();
Command scorecard_command();
Command report_command();
Command compare_command();
Command bringup_command();
Command triage_command();
Command list_command();

inline std::vector<Command> all_commands() {
  return {check_command(),     reference_command(), run_command(),     sweep_command(),
          scorecard_command(), report_command(),    compare_command(), bringup_command(),
          triage_command(),    list_command()};
}

}  // namespace ulpwise
