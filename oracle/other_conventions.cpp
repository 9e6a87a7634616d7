#include "oracle/other_conventions.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "oracle/problem/convention.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

// The keys that would differ, had the same call been made to that library. The layout is left
// alone, since the tensors' shapes have settled it.
Keys changes_under(const Convention& convention, const Problem& problem) {
  Keys changes;
  const auto change = [&](const char* key, std::string_view value) {
    if (!value.empty() && problem.has(key) && problem.text(key) != value) changes[key] = value;
  };
  if (problem.has("window_left") || problem.has("window_right") || problem.has("alibi_slopes"))
    change("align", convention.align);
  if (convention.left_window_counts_diagonal && problem.has("window_left") &&
      problem.integer("window_left") > 0)
    change("window_left", std::to_string(problem.integer("window_left") - 1));
  if (problem.has("lse")) {
    change("empty_lse", convention.empty_lse);
    change("lse_base", convention.lse_base);
    if (problem.has("alibi_slopes") &&
        convention.causal_alibi_shifts_lse != problem.has("alibi_shifts_lse") &&
        problem.has("window_right") && problem.integer("window_right") == 0 &&
        !problem.has("window_left"))
      changes["alibi_shifts_lse"] = convention.causal_alibi_shifts_lse ? "true" : "false";
  }
  if (problem.has("q") && convention.scale != DefaultScale::must_be_given) {
    const double usual = 1 / std::sqrt(static_cast<double>(problem.tensor("q").shape().back()));
    if (problem.number("scale") == usual || problem.number("scale") == 1)
      change("scale", number_text(convention.scale == DefaultScale::one ? 1 : usual));
  }
  if (problem.has("bias") || problem.has("bias_grad")) change("bias_axis", convention.bias_axis);
  const std::string activation = problem.has("activation") ? problem.text("activation") : "";
  if (activation == "relu" || activation == "clamp")
    change("activation_nan", convention.activation_nan);
  if (const std::size_t gelu = activation.find("gelu-"); gelu < 2 && !convention.gelu.empty())
    change("activation", fmt::format("{}gelu-{}", activation.substr(0, gelu), convention.gelu));
  if (problem.has("d") && bytes_per_element(problem.tensor("d").type()) == 1)
    change("saturate", convention.saturates_fp8 ? "true" : "false");
  return changes;
}

bool passes_with(const Keys& changes, Problem problem, const Judgement& failure) {
  for (const auto& [key, value] : changes) problem.set(key, value);
  const Contract& contract = failure.findings.contract;
  // One line that was off rules most of them out.
  std::set<std::int64_t> lines;
  if (!failure.off.empty() && failure.off[0].line_key >= 0) lines.insert(failure.off[0].line_key);
  try {
    if (!lines.empty() &&
        judge(problem, contract, {.only_lines = &lines, .stops_early = true}).findings.outcome() ==
            Outcome::fail)
      return false;
    return judge(problem, contract, {.sample = failure.findings.coverage}).findings.outcome() ==
           Outcome::pass;
  } catch (const BadInput&) {
    return false;  // As for a bias that is too short for the other axis.
  }
}

}  // namespace

void note_fitting_conventions(const Question& question, Judgement& failure) {
  if (!question.is_in_catalogue()) return;
  const Problem& problem = question.problem();
  std::map<std::pair<std::size_t, Keys>, std::vector<std::string_view>> fewest_changes_first;
  for (const Convention& convention : conventions()) {
    if (std::ranges::count(split(convention.ops, " "), problem.op()) == 0) continue;
    const Keys changes = changes_under(convention, problem);
    if (!changes.empty())
      fewest_changes_first[{changes.size(), changes}].push_back(convention.name);
  }
  for (const auto& [changes, names] : fewest_changes_first) {
    if (!passes_with(changes.second, problem, failure)) continue;
    std::vector<std::string> keys;
    for (const auto& [key, value] : changes.second)
      keys.push_back(fmt::format("{}={}", key, value));
    failure.findings.notes.push_back(
        fmt::format("it fits another convention: it passes with {}, as in {}", fmt::join(keys, " "),
                    fmt::join(names, ", ")));
    return;
  }
}

}  // namespace ulpwise
