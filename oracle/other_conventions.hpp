// A kernel may be right by another library's meanings than those that it was judged by.
#pragma once

#include "oracle/judge/judge.hpp"

namespace ulpwise {

// Adds a note to a failure whose outputs all pass under some library's convention.
void note_fitting_conventions(const Question& question, Judgement& failure);

}  // namespace ulpwise
