// Operations that users define: in a plug-in, in a test program, or in a file that Python saved.
// Errors are BadInput.
#pragma once

#include <filesystem>

#include "cases/case.hpp"

namespace ulpwise {

// `ask` has the meaning of ulpwise_operation(), in <ulpwise/plugin.h>.
OwnRecipe declared_recipe(const std::function<std::string(const std::string&)>& ask);

// Whether what stands for an operation's name is that of a file.
inline bool is_saved_operation(std::string_view op) { return op.ends_with(".safetensors"); }
OwnRecipe saved_recipe(const std::filesystem::path& file);

}  // namespace ulpwise
