// Names the cause of a failure from the inputs and outputs alone.
#pragma once

namespace ulpwise {

class Problem;
class Question;
struct Findings;
struct Judgement;
struct JudgeOptions;

constexpr const char* no_cause_found = "no known explanation fits this output";
constexpr const char* causes_tie =
    "each of these causes gives this output, so these inputs cannot tell them apart";

// Adds the explanations that fit to the judgement's findings, or notes that none does and where the
// error enters. The options are those that it was judged with.
void diagnose(const Question& question, Judgement& judgement, const JudgeOptions& options);

// Whether some cause came from the diagnosis, and so makes a prediction.
bool has_predictions(const Findings& findings);
// Drops the causes that do not predict what the same kernel gave for other inputs of the same
// shapes. Where the oracle refuses those, all stay.
void hold_causes(Findings& findings, const Problem& fresh);

}  // namespace ulpwise
