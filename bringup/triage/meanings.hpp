// What the messages of a log say.
#pragma once

#include <string>

#include "sweeps/worker/fatal_messages.hpp"

namespace ulpwise {

// The fatal message that the text starts with, or null.
const FatalMessage* fatal_message_at(std::string_view text);
// What a message's HSA status or reason suggests; empty if nothing is known.
std::string meaning_of(std::string_view message);
// Whether the text has a word such as "error" or "aborted".
bool sounds_like_an_error(std::string_view text);

}  // namespace ulpwise
