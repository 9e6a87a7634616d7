// The GPUs that the oracle can screen on. Their code is in modules beside the program.
#pragma once

#include <ulpwise/gpu.hpp>

#include <string>

namespace ulpwise {

// Of that target, or with "auto" of the first GPU target that opens. A process opens each once.
// Throws BadInput.
std::shared_ptr<Gpu> gpu_for(const std::string& target, int index = 0);

}  // namespace ulpwise
