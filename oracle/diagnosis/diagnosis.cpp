#include "oracle/diagnosis/diagnosis.hpp"

#include "oracle/diagnosis/likeness.hpp"
#include "oracle/diagnosis/location.hpp"
#include "oracle/diagnosis/part_weights.hpp"
#include "oracle/diagnosis/patterns.hpp"
#include "oracle/diagnosis/weaker_contracts.hpp"

namespace ulpwise {
namespace {

using namespace engine;

constexpr std::size_t most_causes = 3, most_outputs_searched = 2;
constexpr std::string_view flushing = "flush-subnormals";

Cause cause_of(const Explanation& explanation) {
  const Fitted& fitted = explanation.fitted;
  const char* where = explanation.is_local      ? " around the worst element"
                      : fitted.score.spared > 0 ? ", and holds in a part of the output only"
                                                : "";
  return {fitted.edit->cause, fmt::format("{}: explains {:.1f}% of the error{}",
                                          story_of(*fitted.edit, fitted.parameters),
                                          100 * fitted.score.explained(), where)};
}

struct Diagnosed {
  std::vector<Cause> causes;
  std::vector<std::string> notes;
};

Diagnosed diagnosed(const Question& question, const Judgement& judgement, std::size_t output) {
  const Specimen specimen(question, judgement, output);
  const Search search(specimen);
  std::vector<Cause> found;
  const std::optional<Cause> condition = condition_of_errors(specimen);
  if (condition) found.push_back(*condition);
  const std::optional<Cause> infinite = infinite_input(specimen);
  for (const Explanation& explanation : search.explanations()) {
    if (infinite && !explanation.fitted.edit->explains_specials) continue;
    if (explanation.fitted.edit->only_locates && found.empty())
      return {{}, {cause_of(explanation).evidence}};
    if (explanation.fitted.edit->only_locates) continue;
    // What fits only where the condition holds says no more than it does.
    if (!condition || explanation.fitted.score.spared == 0) found.push_back(cause_of(explanation));
  }
  if (found.empty()) found = causes_of_unknown_order(specimen, search);
  if (const auto parts = found.empty() ? misweighted_parts(specimen, search) : std::nullopt)
    found.push_back(*parts);
  // Unless the rows that it spares tell, a hidden tile is one of many ways for that to happen.
  if (infinite && (found.empty() || found[0].name == "hidden-tile"))
    found.insert(found.begin(), *infinite);

  Diagnosed result;
  for (const Cause& cause : found) {
    const auto says_the_same = [&](const Cause& earlier) {
      const std::string_view ignored = "ignored-";
      return earlier.name == cause.name ||
             (earlier.name.starts_with(ignored) &&
              cause.name.find(earlier.name.substr(ignored.size())) != std::string::npos);
    };
    if (result.causes.size() < most_causes && std::ranges::none_of(result.causes, says_the_same))
      result.causes.push_back(cause);
  }
  if (result.causes.size() > (condition ? 2 : 1)) result.notes.emplace_back(causes_tie);
  if (result.causes.empty()) result.notes = locate(specimen, search, judgement.findings);
  const bool is_approximate =
      !search.explanations().empty() && search.explanations()[0].fitted.edit->is_approximate;
  if (search.untried() > 0 && (result.causes.empty() || is_approximate))
    result.notes.push_back(
        fmt::format("{} edits of the formula were too costly to try; a smaller case allows them",
                    search.untried()));
  return result;
}

}  // namespace

void diagnose(const Question& question, Judgement& judgement, const JudgeOptions& options,
              ClausesTried clauses) {
  Findings& findings = judgement.findings;
  Diagnosed result;
  for (std::size_t output = 0, searched = 0; output < findings.outputs.size(); ++output) {
    if (!findings.outputs[output].failed() || !result.causes.empty() ||
        searched++ >= most_outputs_searched)
      continue;
    try {
      Diagnosed next = diagnosed(question, judgement, output);
      if (next.causes.empty() && searched > 1) continue;
      // The first output may be off for another reason.
      if (searched > 1) {
        for (Cause& cause : next.causes)
          cause.evidence =
              fmt::format("for '{}' alone, {}", findings.outputs[output].name, cause.evidence);
      }
      result = std::move(next);
    } catch (const BadInput& refusal) {
      std::string note = fmt::format("no cause was looked for: {}", refusal.what());
      if (std::ranges::count(result.notes, note) == 0) result.notes.push_back(std::move(note));
    }
  }
  findings.passes_under = clauses_that_pass(question, judgement, options, result.causes, clauses);
  if (!findings.passes_under.empty() && share_judged_again(findings) < 1)
    findings.notes.emplace_back("weaker contracts were tried on a sample of the rows");
  // The search sees little of an error of a few subnormals, but the clause's pass shows it.
  const auto has_only_zeros = [](const OutputFindings& output) {
    return output.zeros_off == output.elements_off;
  };
  if (result.causes.empty() && !judgement.off.empty() &&
      std::ranges::count(findings.passes_under, flushing) > 0 &&
      std::ranges::all_of(findings.outputs, has_only_zeros))
    result = {{{std::string(flushing), "all that is off is zero, where the exact value is tiny"}}};
  const auto scaled = std::ranges::find_if(
      findings.outputs, [](const OutputFindings& output) { return !output.direction.empty(); });
  if (result.causes.empty() && scaled != findings.outputs.end()) {
    result = {
        {{"scaled-step", fmt::format("{} is {:.3g}% too {}: that explains all but rounding",
                                     scaled->direction, 100 * std::abs(scaled->direction_gain),
                                     scaled->direction_gain < 0 ? "small" : "large")}}};
  }
  const bool unexplained = result.causes.empty();
  findings.causes.insert(findings.causes.end(), result.causes.begin(), result.causes.end());
  for (const Cause& cause : patterns_in(judgement, unexplained)) {
    if (std::ranges::count(findings.causes, cause.name, &Cause::name) == 0)
      findings.causes.push_back(cause);
  }
  if (unexplained) findings.notes.emplace_back(no_cause_found);
  findings.notes.insert(findings.notes.end(), result.notes.begin(), result.notes.end());
}

}  // namespace ulpwise
