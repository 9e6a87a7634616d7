// The clauses under which a failure would pass. Many are wide enough to waive a real bug, so one is
// offered only where its mechanism fits.
#pragma once

#include "oracle/judge/judge.hpp"

namespace ulpwise {

// The first of those that fit under which it passes; each may join several. Without a cause, those
// that the errors themselves suggest follow.
std::vector<std::string> clauses_that_pass(const Question& question, const Judgement& failure,
                                           const JudgeOptions& options,
                                           std::vector<std::string> fitting, bool has_cause);

// Of a large output, only this share of the rows is judged again.
double share_judged_again(const Findings& findings);

}  // namespace ulpwise
