// The parts of a GEMM's definition.
#pragma once

#include "oracle/definition.hpp"

namespace ulpwise {

Formula gemm_formula(const Problem& problem);

}  // namespace ulpwise
