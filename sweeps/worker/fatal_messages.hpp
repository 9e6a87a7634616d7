// What AMD's runtimes print when a GPU's work ends badly, as their sources spell it: ROCr's fault
// and exception handlers, and the HIP runtime's queue callback.
#pragma once

#include <array>
#include <string_view>

namespace ulpwise {

struct FatalMessage {
  std::string_view start, kind;
};

constexpr auto fatal_messages = std::to_array<FatalMessage>({
    {"Memory access fault", "memory-fault"},
    {"Memory Fault Error", "memory-fault"},
    {"Memory critical error", "memory-error"},
    {"Memory exception on virtual address", "memory-error"},
    {"HW Exception", "hardware-exception"},
    {"Queue error", "queue-abort"},
    {"Callback: Queue", "queue-abort"},
    {"Device::callbackQueue", "queue-abort"},
    {"hipErrorNoBinaryForGpu: Unable", "no-code-object"},
});

}  // namespace ulpwise
