// The parts of a GEMM's definition.
#pragma once

#include "oracle/definition.hpp"

namespace ulpwise {

Formula gemm_formula(const Problem& problem);
std::unique_ptr<Operation> make_gemm(const Problem& problem, const Evaluation& evaluation);

}  // namespace ulpwise
