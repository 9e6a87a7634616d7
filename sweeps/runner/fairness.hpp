#pragma once

#include "sweeps/runner/trial.hpp"

namespace ulpwise {

// Whether the failure of a case that ulpwise made up is the kernel's fault: the reference's own
// result passes there, and sound kernels agree.
bool is_fair_failure(const Case& test_case, const Trial& trial);

// For a failure whose inputs were given a NaN or an infinity.
std::optional<Cause> non_finite_input(const Case& test_case);

}  // namespace ulpwise
