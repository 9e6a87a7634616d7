// The clauses under which a failure would pass. That tells its size, and not its cause.
#pragma once

#include "oracle/diagnosis/diagnosis.hpp"
#include "oracle/judge/judge.hpp"

namespace ulpwise {

// The narrowest first, and at most two. Those among `likely` are tried before the others.
std::vector<std::string> clauses_that_pass(const Question& question, const Judgement& failure,
                                           const JudgeOptions& options,
                                           const std::vector<Cause>& likely, ClausesTried tried);

// Of a large output, clauses are tried on this share of the rows.
double share_judged_again(const Findings& findings);

}  // namespace ulpwise
