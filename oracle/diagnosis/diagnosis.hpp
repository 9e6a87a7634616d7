// Names the cause of a failure from the inputs and outputs alone.
#pragma once

#include "oracle/judge/judge.hpp"

namespace ulpwise {

constexpr const char* no_cause_found = "no known explanation fits this output";

// Adds the explanations that fit to the judgement's findings, or notes that none does and where the
// error enters. The options are those that it was judged with.
void diagnose(const Question& question, Judgement& judgement, const JudgeOptions& options);

}  // namespace ulpwise
