#include "sweeps/runner/experiments.hpp"

#include <fmt/ranges.h>

#include "oracle/diagnosis/diagnosis.hpp"
#include "oracle/problem/text.hpp"
#include "oracle/problem/vocabulary.hpp"

namespace ulpwise {
namespace {

constexpr std::size_t most_experiments = 6;

struct Experiment {
  std::string words;
  Keys changes;
};

// As a loss's reduction, which hides the rows.
bool can_be_none(const Case& test_case, const std::string& key) {
  return std::ranges::any_of(test_case.vocabulary().keys, [&](const KeyEntry& entry) {
    return entry.name == key && std::ranges::count(split(entry.choices, " "), "none") > 0;
  });
}

// Small integers take rounding and order out of a sum, and `position` shows which term went where.
std::vector<Experiment> experiments_for(const Case& failing) {
  std::vector<Experiment> experiments{{"with inputs=integers", {{"inputs", "integers"}}},
                                      {"with inputs=position", {{"inputs", "position"}}}};
  // Then every tile is cut in the same place.
  if (failing.has("schedule"))
    experiments.insert(
        experiments.begin(),
        {"with two splits", {{"schedule", "split-k"}, {"splits", "2"}, {"workgroups", "none"}}});
  const Keys essential = failing.essential_keys();
  for (const auto& [key, value] : failing.problem_keys()) {
    if (essential.contains(key) || can_be_none(failing, key))
      experiments.push_back({"without " + key, {{key, "none"}}});
  }
  const std::vector<std::string> tensors =
      split(failing.has("with") ? failing.text("with") : "", "+");
  for (const std::string& dropped : tensors) {
    std::vector<std::string> rest = tensors;
    std::erase(rest, dropped);
    experiments.push_back(
        {"without " + dropped,
         {{"with", rest.empty() ? "none" : fmt::to_string(fmt::join(rest, "+"))}}});
  }
  return experiments;
}

std::vector<Cause> explanations_in(const Findings& findings) {
  std::vector<Cause> causes = findings.causes;
  std::erase_if(causes, [](const Cause& cause) { return cause.only_describes(); });
  return causes;
}

void learn_from(const Experiment& experiment, const Findings& result, Findings& findings) {
  const std::vector<Cause> shown = explanations_in(result), open = explanations_in(findings);
  if (open.empty() && shown.size() == 1) {
    findings.causes.insert(findings.causes.begin(),
                           {shown[0].name, experiment.words + ", " + shown[0].evidence});
    std::erase(findings.notes, no_cause_found);
    return;
  }
  const auto is_refuted = [&](const Cause& cause) {
    return !cause.only_describes() && std::ranges::count(shown, cause.name, &Cause::name) == 0;
  };
  if (std::ranges::all_of(open, is_refuted) || std::erase_if(findings.causes, is_refuted) == 0)
    return;
  findings.notes.push_back(experiment.words + ", other causes that fit this output no longer do");
  if (explanations_in(findings).size() == 1) std::erase(findings.notes, causes_tie);
}

}  // namespace

bool needs_experiments(const Findings& findings) {
  return findings.outcome() == Outcome::fail && !findings.misbehaved &&
         explanations_in(findings).size() != 1;
}

void experiment(const Case& failing, Findings& findings,
                const std::function<Findings(const Case&)>& attempt) {
  std::vector<std::string> passing;
  std::size_t tried = 0;
  for (const Experiment& experiment : experiments_for(failing)) {
    if (tried == most_experiments || !needs_experiments(findings)) break;
    try {
      const Case other = failing.changed(experiment.changes);
      if (other.keys() == failing.keys()) continue;
      ++tried;
      const Findings result = attempt(other);
      if (result.outcome() == Outcome::pass) passing.push_back(experiment.words);
      if (result.outcome() == Outcome::fail && !result.misbehaved)
        learn_from(experiment, result, findings);
    } catch (const BadInput&) {
      continue;  // The operation has no such inputs, or the other keys need the feature.
    }
  }
  if (!passing.empty())
    findings.notes.push_back(fmt::format("the kernel passes {}", fmt::join(passing, ", and ")));
}

}  // namespace ulpwise
