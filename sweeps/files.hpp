// The files that a command reads and writes. Errors are BadInput.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace ulpwise {

using Paths = std::vector<std::filesystem::path>;

// Makes the folder if it is missing.
void require_folder(const std::filesystem::path& folder);

// Refuses an output that is one of the inputs, by whatever path or link.
void require_no_input(const std::filesystem::path& output, const Paths& inputs);

// Changes when any of the files does. A very large one stands for itself by its size and time.
std::string digest_of(const Paths& files);

}  // namespace ulpwise
