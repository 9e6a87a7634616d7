// Reads the schedule settings that catalogue.hpp lists. A bad value throws BadInput.
#pragma once

#include <ulpwise/problem.hpp>

namespace ulpwise {

// The value in its plain spelling, or the default.
std::string chosen(const Keys& settings, std::string_view name);
std::int64_t count_or(std::int64_t fallback, const Keys& settings, std::string_view name);
// Reads every known setting that is present.
void validate_settings(const Keys& settings);
// Whether the built-in kernel reads that one of its settings.
bool reads_setting(std::string_view kernel, const Keys& settings, std::string_view name);

}  // namespace ulpwise
