// Names the cause of a failure from the inputs and outputs alone.
#pragma once

namespace ulpwise {

class Question;
struct Judgement;
struct JudgeOptions;

constexpr const char* no_cause_found = "no known explanation fits this output";
constexpr const char* causes_tie = "these inputs cannot tell the causes apart";

// For `passes_under`.
enum class ClausesTried { all, of_causes };

// Adds the explanations that fit to the judgement's findings, or notes that none does and where the
// error enters. The options are those that it was judged with.
void diagnose(const Question& question, Judgement& judgement, const JudgeOptions& options,
              ClausesTried clauses);

}  // namespace ulpwise
