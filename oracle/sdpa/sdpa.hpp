// The parts of attention's definition.
#pragma once

#include "oracle/definition.hpp"

namespace ulpwise {

Formula sdpa_formula(const Problem& problem);
Formula sdpa_backward_formula(const Problem& problem);
Formula sdpa_merge_formula(const Problem& problem);
std::unique_ptr<Operation> make_sdpa(const Problem& problem, const Evaluation& evaluation);
std::unique_ptr<Operation> make_sdpa_backward(const Problem& problem, const Evaluation& evaluation);
// Null where only the formula applies.
std::unique_ptr<Operation> make_tiled_sdpa_backward(const Problem& problem,
                                                    const Evaluation& evaluation);
std::unique_ptr<Operation> make_sdpa_merge(const Problem& problem, const Evaluation& evaluation);

}  // namespace ulpwise
