// A case of the runner, as the probes see it.
#pragma once

#include "cases/inputs/generate.hpp"
#include "sweeps/probing/probing.hpp"

namespace ulpwise {

// The problem with the kernel's outputs. Empty if the launch does not end.
using LaunchOn = std::function<std::optional<Problem>(const Case&, const Inputs&)>;

Probed probed_case(const Case& test_case, const LaunchOn& launch);

}  // namespace ulpwise
