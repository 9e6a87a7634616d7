// The parts of attention's definition.
#pragma once

#include "oracle/definition.hpp"

namespace ulpwise {

Formula sdpa_formula(const Problem& problem);
Formula sdpa_backward_formula(const Problem& problem);
Formula sdpa_merge_formula(const Problem& problem);

}  // namespace ulpwise
