// Names the cause of a failure from the inputs and outputs alone.
#pragma once

#include "oracle/judge/judge.hpp"

namespace ulpwise {

// Adds the explanations that fit to the judgement's findings, or a note that none does.
void diagnose(const Problem& problem, Judgement& judgement);

}  // namespace ulpwise
