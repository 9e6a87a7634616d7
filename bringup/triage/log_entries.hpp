// Cuts a pasted log into entries, whether or not its line breaks survived.
#pragma once

#include <cstdio>
#include <functional>
#include <string_view>

namespace ulpwise {

// Colour codes are dropped, and an entry is cut short at a few kilobytes, so memory stays small.
// Throws BadInput if the stream cannot be read.
void for_each_entry(std::FILE* stream, const std::function<void(std::string_view)>& visit);

// Whether the entry starts as the HIP runtime's do, as in ":3:hip_memory.cpp".
bool is_runtime_entry(std::string_view entry);

}  // namespace ulpwise
