// Wording that several forms of a result share.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "oracle/findings.hpp"

namespace ulpwise {

// "1 case" or "3 cases".
std::string counted(std::int64_t count, std::string_view noun);
// "a", "a and b" or "a, b and c".
std::string listed(const std::vector<std::string>& items);
// A share of a budget, such as "37%". It is rounded down, so that only the whole is 100%.
std::string used_text(double share);
// The relative error that an output's check allows, or 0 if it allows no other value. May be NaN.
double tightness_of(const OutputFindings& output);
// "exactly", "to within 0.28%" or "to a relative error of 2.3e-07".
std::string tightness_text(double tightness);
// Whether its errors are counted in units, and not in ulps. A traced reference's integers and
// indices reach the judge as fp32 or fp64, so those are known by their values.
bool is_whole_valued(const OutputFindings& output);

}  // namespace ulpwise
