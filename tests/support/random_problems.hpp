#pragma once

#include "tests/support/tensors.hpp"

namespace ulpwise {

// Small and resolved, with a random choice of features, types and strides. Its outputs are zeros.
// "served-gemm" stands for a GEMM with integers, zero points, grids of scales or groups.
Problem random_problem(const std::string& op, std::uint64_t seed);

}  // namespace ulpwise
