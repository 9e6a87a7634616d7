// The parts of softmax's definition.
#pragma once

#include "oracle/definition.hpp"

namespace ulpwise {

Formula softmax_formula(const Problem& problem);
Formula softmax_backward_formula(const Problem& problem);
std::unique_ptr<Operation> make_softmax(const Problem& problem, const Evaluation& evaluation);

}  // namespace ulpwise
