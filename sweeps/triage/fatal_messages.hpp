// What AMD's runtimes print when a GPU's work ends badly, as their sources spell it: ROCr's fault
// and exception handlers, and the HIP runtime's queue callback.
#pragma once

#include <array>
#include <string>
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

// The one that the text starts with, or null.
const FatalMessage* fatal_message_at(std::string_view text);
// What a message's HSA status or reason suggests; empty if nothing is known.
std::string meaning_of(std::string_view message);
// Whether the text has a word such as "error" or "aborted".
bool sounds_like_an_error(std::string_view text);

}  // namespace ulpwise
