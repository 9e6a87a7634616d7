#pragma once

#include "oracle/judge/reference.hpp"

namespace ulpwise {

// The question's operation, but with what its formula gives in fp32 in place of the exact values.
std::unique_ptr<Operation> make_operation_in_fp32(const Question& question,
                                                  const Evaluation& evaluation,
                                                  const Baseline& baseline = {});

}  // namespace ulpwise
