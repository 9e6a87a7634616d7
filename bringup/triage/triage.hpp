// Reads the logs of the HIP runtime, MIOpen, the amdgpu driver and frameworks.
#pragma once

#include <cstdio>
#include <string>
#include <vector>

namespace ulpwise {

// What the log shows is kept apart from what may follow from it.
struct TriageFinding {
  std::string kind;
  std::vector<std::string> seen, inferred;
};

// Throws BadInput, also for a log with no line of theirs.
std::vector<TriageFinding> triage(std::FILE* log);

std::string describe(const std::vector<TriageFinding>& findings);
std::string triage_json(const std::vector<TriageFinding>& findings);

}  // namespace ulpwise
