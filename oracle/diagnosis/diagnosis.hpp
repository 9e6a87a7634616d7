// Names the cause of a failure from the inputs and outputs alone.
#pragma once

#include "oracle/judge/judge.hpp"

namespace ulpwise {

constexpr const char* no_cause_found = "no known explanation fits this output";

// Adds the explanations that fit to the judgement's findings, or a note that none does.
void diagnose(const Question& question, Judgement& judgement);

}  // namespace ulpwise
