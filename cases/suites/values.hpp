#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ulpwise {

// The values of a range, or else the text alone. Both ends are included:
//   1..8  by ones      0..1:0.25  by a step      2^-64..2^4  by doubling      1..1e6*10  by a
//   factor
// Throws BadInput.
std::vector<std::string> values_in_range(std::string_view text, std::string_view key);

// The same for a flag, which may also list values between commas.
std::vector<std::string> values_in_flag(std::string_view text, std::string_view key);

}  // namespace ulpwise
