#include "sweeps/runner/experiments.hpp"

#include "oracle/diagnosis/diagnosis.hpp"

namespace ulpwise {
namespace {

struct Experiment {
  std::string words;
  Keys changes;
};

// Small integers take rounding and order out of a sum, and `position` shows which term went where.
std::vector<Experiment> experiments_for(const Case& failing) {
  std::vector<Experiment> experiments{{"with inputs=integers", {{"inputs", "integers"}}},
                                      {"with inputs=position", {{"inputs", "position"}}}};
  // Then every tile is cut in the same place.
  if (failing.has("schedule"))
    experiments.insert(
        experiments.begin(),
        {"with two splits", {{"schedule", "split-k"}, {"splits", "2"}, {"workgroups", "none"}}});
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
  for (const Experiment& experiment : experiments_for(failing)) {
    if (!needs_experiments(findings)) break;
    try {
      const Case other = failing.changed(experiment.changes);
      if (other.keys() == failing.keys()) continue;
      const Findings result = attempt(other);
      if (result.outcome() == Outcome::fail && !result.misbehaved)
        learn_from(experiment, result, findings);
    } catch (const BadInput&) {
      continue;  // The operation has no such inputs.
    }
  }
}

}  // namespace ulpwise
