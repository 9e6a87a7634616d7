// The tolerances that people use today, applied to the same outputs.
#pragma once

#include <ulpwise/problem.hpp>

#include <array>

namespace ulpwise {

constexpr std::array<std::string_view, 5> usual_rules{
    "assert_close defaults", "atol = rtol = 0.01", "absolute 0.02 (0.04 for bf16)",
    "twice a low-precision baseline's error",
    "the same, but 180, 16 and 4 times for dq, dk and dv"};

using Rejections = std::array<bool, usual_rules.size()>;

// For a resolved problem with its outputs.
Rejections rejections_of(const Problem& problem);

}  // namespace ulpwise
