#include "oracle/diagnosis/diagnosis.hpp"

#include <utility>

#include "oracle/diagnosis/excerpt.hpp"
#include "oracle/diagnosis/faulty_step.hpp"
#include "oracle/diagnosis/likeness.hpp"
#include "oracle/diagnosis/location.hpp"
#include "oracle/diagnosis/offered_clauses.hpp"
#include "oracle/diagnosis/part_weights.hpp"
#include "oracle/diagnosis/patterns.hpp"
#include "oracle/problem/remote.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

using namespace engine;

constexpr std::size_t most_causes = 3, most_outputs_searched = 2;
constexpr double least_explained_for_clause = 0.7;
constexpr std::string_view flushing = "flush-subnormals";

// Where a cause holds. It is the first line of its `edit`, with the output.
constexpr std::string_view everywhere = "all of ", partly = "a part of ", nearby = "the worst of ";

// A trace names a call's number 'constant of clamp (a.py:8)', and a tensor that it takes as given
// 'arange_line_47'. Clauses and stored formulas keep those names, so only sentences are reworded.
std::string in_users_words(std::string text) {
  constexpr std::string_view constant = "'constant of ", line = "_line_";
  for (std::size_t at = 0; (at = text.find(constant, at)) != std::string::npos;) {
    const std::string call = text.substr(at + constant.size());
    const bool limits = call.starts_with("clamp") || call.starts_with("hardtanh");
    text.replace(at, constant.size(), limits ? "the bound of '" : "the constant in '");
  }
  for (std::size_t at = 0; (at = text.find(line, at)) != std::string::npos; ++at) {
    const std::size_t number = at + line.size(),
                      end = text.find_first_not_of("0123456789_", number);
    if (end != number && end != std::string::npos && text[end] == '\'') {
      const std::size_t digits = text.find_first_of("_'", number) - number;
      text.replace(at, end - at, fmt::format(" (line {})", text.substr(number, digits)));
    }
  }
  return text;
}

Cause cause_of(const Explanation& explanation, const FailedOutput& failed,
               const std::string& output, const std::optional<std::string>& indices) {
  const Fitted& fitted = explanation.fitted;
  std::string story = story_of(*fitted.edit, fitted.parameters);
  if (fitted.edit->changes.size() == 1)
    story = with_line(story, failed, fitted.edit->changes[0].step);
  const bool spares = fitted.score.spared > 0;
  const std::string where = explanation.is_local ? " around the worst element"
                            : !spares            ? ""
                            : indices
                                ? fmt::format("; this happens only at {} of '{}'", *indices, output)
                                : "; this happens in a part of the output only";
  return {fitted.edit->cause,
          fmt::format("{}, which explains {:.1f}% of the error{}", story,
                      100 * fitted.score.explained(), where),
          fmt::format("{}{}\n{}",
                      explanation.is_local ? nearby
                      : spares             ? partly
                                           : everywhere,
                      output, text_of(*fitted.edit, fitted.parameters)),
          explanation.is_local || spares ? 0 : fitted.score.explained()};
}

struct Diagnosed {
  std::vector<Cause> causes;
  std::vector<std::string> notes = {};
  std::vector<std::string> clauses = {};  // That may admit what fits, likeliest first.
  std::optional<Cause> place = {};        // Without a cause: where the error enters, or shows.
  bool is_constant = false;               // The place says that the output has one value.
};

Diagnosed diagnosed(const Question& question, const Judgement& judgement, std::size_t output,
                    double share_of_allowance = 1) {
  const Excerpt excerpt = excerpt_of(question, judgement, output);
  const FailedOutput failed(excerpt.question, excerpt.judgement, excerpt.output);
  const Search search(failed, share_of_allowance);
  const std::string& name = judgement.findings.outputs[output].name;
  const std::optional<std::string> indices =
      indices_off(judgement.findings.outputs[output], judgement.places_off[output]);
  Diagnosed result;
  std::vector<Cause> found;
  const std::optional<Cause> condition = condition_of_errors(failed);
  if (condition) found.push_back(*condition);
  const std::optional<Cause> infinite = infinite_input(failed);
  const std::optional<Cause> constant =
      constant_output(question, judgement.findings.outputs[output], failed);
  for (const Explanation& explanation : search.explanations()) {
    const Edit& edit = *explanation.fitted.edit;
    // What fits only where the condition holds says no more than it does.
    if ((infinite && !edit.explains_specials()) ||
        (condition && explanation.fitted.score.spared > 0))
      continue;
    // Many edits give a constant. Only a value that does leave a type's range is no coincidence.
    if (constant && (edit.nature != Nature::range || !edit.parts.empty() || edit.fit != Fit::none))
      continue;
    found.push_back(cause_of(explanation, failed, name, indices));
    result.clauses.push_back(edit.admitted_by());
  }
  if (constant && found.empty()) return {.causes = {}, .place = constant, .is_constant = true};
  if (found.empty()) found = causes_of_unknown_order(failed, search);
  if (const auto parts = found.empty() ? misweighted_parts(failed, search) : std::nullopt)
    found.push_back(*parts);
  // Unless the rows that it spares tell, a hidden tile is one of many ways for that to happen.
  if (infinite && (found.empty() || found[0].name == "hidden-tile"))
    found.insert(found.begin(), *infinite);

  for (Cause& cause : found) {
    if (cause.edit.empty()) {
      cause.edit = std::string(everywhere) + name;
      result.clauses.push_back(cause.name);
    }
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
  if (result.causes.empty()) {
    result.notes = locate(failed, search, excerpt.judgement.findings);
    const std::optional<std::string> values = values_off(failed);
    if (const std::optional<std::string> step = faulty_step(failed, search)) {
      result.place = {"faulty-step", *step};
      if (indices || values)
        result.place->evidence +=
            fmt::format("; '{}' is {}", name, indices ? "wrong only at " + *indices : *values);
    } else if (excerpt.is_selection) {
      result.place = {"faulty-step",
                      fmt::format("the selection is wrong: '{}' holds indices that the reference "
                                  "cannot give, even with ties and rounding",
                                  name)};
    } else if (values && !indices) {
      result.place = {"confined", fmt::format("'{}' is {}", name, *values)};
    }
  }
  if (!excerpt.first_part.empty())
    result.notes.insert(result.notes.begin(), "the error first shows in " + excerpt.first_part);
  // A rounding at the right step gives most of the errors, even where it misses some detail. What
  // flushing admits is so little that it needs no evidence.
  for (const Fitted& near :
       result.causes.empty() ? std::span(search.nearest()) : std::span<const Fitted>()) {
    const Edit& edit = *near.edit;
    if (edit.parts.empty() && edit.nature != Nature::admitted && near.score.spared == 0 &&
        near.score.explained() > least_explained_for_clause &&
        (near.score.evidence > least_worth || edit.cause == flushing))
      result.clauses.push_back(edit.admitted_by());
  }
  const bool is_approximate = !search.explanations().empty() &&
                              search.explanations()[0].fitted.edit->nature == Nature::approximation;
  if (search.untried() > 0 && (result.causes.empty() || is_approximate))
    result.notes.push_back(fmt::format(
        "{} possible causes would take too long to try at this size; try a smaller case",
        search.untried()));
  return result;
}

// The outputs that failed. One that barely does, beside another, shows little of the fault.
std::vector<std::size_t> clearest_first(const Findings& findings) {
  std::vector<std::size_t> failed;
  for (std::size_t output = 0; output < findings.outputs.size(); ++output) {
    if (findings.outputs[output].failed()) failed.push_back(output);
  }
  std::stable_partition(failed.begin(), failed.end(), [&](std::size_t output) {
    return findings.outputs[output].budget_used() > std::min(findings.budget_used, 100.0) / 4;
  });
  return failed;
}

// Holds causes against one output of another problem.
class Trial {
 public:
  Trial(const Question& question, const Judgement& judgement, std::size_t output)
      : question_(question), judgement_(judgement), output_(output) {}

  bool is_predicted_by(const Cause& cause) {
    const std::vector<std::string> lines = split(cause.edit, "\n");
    std::optional<Fitted> whole;
    for (const std::string& line : std::span(lines).subspan(1)) {
      const std::optional<Fitted> part = found_again(line);
      if (!part) return is_named_again(cause);
      whole = whole ? Fitted{&combined_.emplace_back(both(*whole, *part))} : part;
    }
    if (!whole) return is_named_again(cause);
    std::span<const Sample> samples = failed_.own_samples();
    if (lines[0].starts_with(nearby)) samples = samples.first(1);
    const std::vector<std::vector<double>> predicted =
        predicted_by(*whole->edit, samples, whole->parameters);
    Score score;
    for (std::size_t i = 0; i < samples.size(); ++i)
      score += samples[i].score(predicted[i], !lines[0].starts_with(everywhere), true);
    // Where the kernel passes, the edit must do no harm either.
    return fails() ? leaves_little(*whole->edit, score, leeway_on_fresh_inputs)
                   : score.after < leeway_on_fresh_inputs * score.before + plain_harm;
  }

  bool fails() const { return judgement_.findings.outputs[output_].failed(); }

 private:
  // The edit was chosen, and its numbers fitted, on the first inputs, so it does best there.
  static constexpr double leeway_on_fresh_inputs = 2;
  static constexpr double plain_harm = 12;  // In deviance: one element that is far off.

  std::optional<Fitted> found_again(const std::string& line) {
    const std::size_t tab = line.find('\t');
    Parameters parameters;
    for (const std::string& number : split(tab < line.size() ? line.substr(tab) : "", " "))
      parameters.push_back(parse_number(number, "a parameter"));
    for (const bool are_rare : {false, true}) {
      if (!edits_.contains(are_rare)) edits_[are_rare] = edits_of(failed_, are_rare);
      const Edits& edits = edits_[are_rare];
      const auto edit = std::ranges::find(edits, line.substr(0, tab), &Edit::identity);
      if (edit != edits.end()) return Fitted{&*edit, parameters};
    }
    return std::nullopt;
  }

  // For a cause that gives no exact values, or whose edit changes nothing on these inputs.
  bool is_named_again(const Cause& cause) {
    if (!fails()) return true;
    if (!again_) again_ = diagnosed(question_, judgement_, output_);
    return std::ranges::count(again_->causes, cause.name, &Cause::name) > 0;
  }

  const Question& question_;
  const Judgement& judgement_;
  std::size_t output_;
  Excerpt excerpt_ = excerpt_of(question_, judgement_, output_);
  FailedOutput failed_{excerpt_.question, excerpt_.judgement, excerpt_.output};
  std::map<bool, Edits> edits_;
  std::deque<Edit> combined_;
  std::optional<Diagnosed> again_;
};

}  // namespace

bool has_predictions(const Findings& findings) {
  return std::ranges::any_of(findings.causes,
                             [](const Cause& cause) { return !cause.edit.empty(); });
}

void hold_causes(Findings& findings, const Problem& problem) try {
  const gpu::Remote::Reading reading(problem.tensors());
  const Question fresh = resolve(problem);
  const Judgement judgement =
      judge(fresh, findings.contract, {.sample = share_judged_again(findings)});
  std::vector<Cause> kept = findings.causes;
  for (std::size_t output = 0; output < judgement.findings.outputs.size(); ++output) {
    std::optional<Trial> trial;
    const std::string ending = " of " + judgement.findings.outputs[output].name;
    for (Cause& cause : kept) {
      if (!cause.edit.substr(0, cause.edit.find('\n')).ends_with(ending)) continue;
      if (!trial) trial.emplace(fresh, judgement, output);
      if (!trial->is_predicted_by(cause)) {
        std::erase(findings.passes_under, std::exchange(cause.name, ""));
      } else if (trial->fails()) {
        cause.evidence += "; a second input confirms it";
      }
    }
  }
  if (std::erase_if(kept, [](const Cause& cause) { return cause.name.empty(); }) > 0)
    findings.notes.emplace_back(
        "a cause that fits this output was ruled out by running the kernel on a second input");
  findings.causes = std::move(kept);
  const auto left = std::ranges::count_if(findings.causes, std::not_fn(&Cause::only_describes));
  if (left < 2) std::erase(findings.notes, causes_tie);
  if (left == 0) findings.passes_under.clear();
} catch (const BadInput& refusal) {
  findings.notes.push_back(
      fmt::format("the cause could not be tested on a second input: {}", refusal.what()));
}

void diagnose(const Question& question, Judgement& judgement, const JudgeOptions& options) {
  Findings& findings = judgement.findings;
  Diagnosed result;
  for (std::size_t searched = 0; const std::size_t output : clearest_first(findings)) {
    if (!result.causes.empty() || !findings.passes_under.empty() ||
        searched++ >= most_outputs_searched)
      break;
    try {
      Diagnosed next = diagnosed(question, judgement, output, searched > 1 ? 0.25 : 1);
      if (!result.place)
        std::tie(result.place, result.is_constant) = std::tie(next.place, next.is_constant);
      if (next.causes.empty() && searched > 1) continue;
      // The first output may be off for another reason.
      for (Cause& cause : next.causes) {
        if (searched > 1)
          cause.evidence.insert(0, fmt::format("for '{}' alone, ", findings.outputs[output].name));
      }
      result = std::move(next);
      findings.passes_under =
          clauses_that_pass(question, judgement, options, result.clauses, !result.causes.empty());
    } catch (const BadInput& refusal) {
      std::string note = fmt::format("no cause was looked for: {}", refusal.what());
      if (std::ranges::count(result.notes, note) == 0) result.notes.push_back(std::move(note));
    }
  }
  if (!findings.passes_under.empty() && share_judged_again(findings) < 1)
    findings.notes.emplace_back(
        "the output passes under that clause on a sample of its rows; the rest were not checked "
        "again");
  // The search sees little of an error of a few subnormals, but the clause's pass shows it.
  if (result.causes.empty() && !judgement.off.empty() &&
      std::ranges::count(findings.passes_under, flushing) > 0)
    result = {
        {{std::string(flushing), "subnormal values are taken as zero, and nothing else is wrong"}}};
  const auto scaled = std::ranges::find_if(
      findings.outputs, [](const OutputFindings& output) { return !output.direction.empty(); });
  if (result.causes.empty() && !result.is_constant && scaled != findings.outputs.end()) {
    const double percent = 100 * std::abs(scaled->direction_gain);
    result = {{{"scaled-step",
                fmt::format("{} is {:.{}g}% too {}, which explains all of the error but rounding",
                            scaled->direction, percent, percent < 999 ? 3 : 6,
                            scaled->direction_gain < 0 ? "small" : "large")}}};
  }
  const bool unexplained = result.causes.empty();
  if (unexplained && result.place) result.causes.push_back(*result.place);
  for (Cause& cause : result.causes) cause.evidence = in_users_words(cause.evidence);
  for (std::string& note : result.notes) note = in_users_words(note);
  findings.causes.insert(findings.causes.end(), result.causes.begin(), result.causes.end());
  for (const Cause& cause : patterns_in(judgement, unexplained && !result.is_constant)) {
    if (std::ranges::count(findings.causes, cause.name, &Cause::name) == 0)
      findings.causes.push_back(cause);
  }
  if (unexplained && !result.is_constant) findings.notes.emplace_back(no_cause_found);
  if (unexplained && !findings.passes_under.empty()) {
    findings.notes.push_back(
        fmt::format("{} is offered only because the errors are of the kind and size that it "
                    "allows, which does not show that the kernel works that way",
                    findings.passes_under[0]));
  }
  findings.notes.insert(findings.notes.end(), result.notes.begin(), result.notes.end());
}

}  // namespace ulpwise
