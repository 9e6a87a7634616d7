#include "oracle/diagnosis/weaker_contracts.hpp"

#include "oracle/budget/clauses.hpp"
#include "oracle/diagnosis/piece.hpp"
#include "oracle/parallel.hpp"

namespace ulpwise {
namespace {

constexpr std::size_t most_full_verdicts = 2;
constexpr double most_work_for_every_clause = 4e6;
constexpr double most_elements_judged_again = 1 << 18, elements_in_sample = 1 << 13;

double widest_budget(const Findings& findings) {
  double width = 0;
  for (const OutputFindings& output : findings.outputs) width += output.rms_budget;
  return width;
}

// The work of judging one line, where that is about the work of all, as for a weight's gradient or
// a mean loss. Otherwise 0.
double work_behind_any_line(const Question& question, const Contract& contract,
                            std::int64_t elements) {
  try {
    const engine::Program program(question.formula(), contract);
    double most = 0;
    for (const engine::Result& result : program.results()) {
      const engine::Plan plan = program.plan(result.step, result.axes);
      const bool sums_lines =
          std::popcount(result.axes & ~engine::unsummed_axes(program, plan)) > 1;
      if (sums_lines || !plan.kept.empty() ||
          program.whole().size(result.axes) * 64 < elements / 64)
        most = std::max(most, engine::work_of(program, program.cone(result.step), program.whole()));
    }
    return most * static_cast<double>(program.whole().count[engine::lane_axis]);
  } catch (const BadInput&) {
    return infinity;
  }
}

}  // namespace

double share_judged_again(const Findings& findings) {
  double elements = 0;
  for (const OutputFindings& output : findings.outputs)
    elements += static_cast<double>(output.elements);
  return elements > most_elements_judged_again ? elements_in_sample / elements : 1;
}

// The line with the worst element rules out nearly all.
std::vector<std::string> clauses_that_pass(const Question& question, const Judgement& failure,
                                           const JudgeOptions& options,
                                           const std::vector<Cause>& likely, ClausesTried tried) {
  std::set<std::int64_t> line;
  if (!failure.off.empty()) {
    line = {std::ranges::max(failure.off, {}, &ElementOff::budget_used).line_key};
  } else if (!failure.studied_lines.empty()) {
    line = {*failure.studied_lines.rbegin()};
  }
  const Contract& contract = failure.findings.contract;
  std::int64_t elements = 0;
  for (const auto& [name, tensor] : question.problem().tensors()) elements += tensor.size();
  const bool is_large = elements >= 1 << 20;
  const auto work = [&] { return work_behind_any_line(question, contract, elements); };
  if (is_large && work() > 0) return {};
  // A budget that admitted such errors would hold nothing, and so give no pass.
  const bool is_gross =
      std::ranges::any_of(failure.findings.outputs, [](const OutputFindings& output) {
        return output.wrong_class > 0 || output.rms_error > output.rms_exact / 4;
      });
  const bool only_likely = is_gross || tried == ClausesTried::of_causes ||
                           (!is_large && work() > most_work_for_every_clause);
  const double own_width =
      only_likely ? 0 : widest_budget(judge(question, contract, {.only_lines = &line}).findings);
  const std::span<const Clause> clauses = all_clauses();
  std::vector<std::pair<double, std::string_view>> by_width(clauses.size(), {infinity, ""});
  parallel_for(std::ssize(clauses), [&](std::int64_t i) {
    const std::string_view name = clauses[i].name;
    const bool is_likely = std::ranges::count(likely, name, &Cause::name) > 0;
    if (contract.has(name) || (only_likely && !is_likely)) return;
    const Judgement first =
        judge(question, contract.with(Contract(name)), {.only_lines = &line, .stops_early = true});
    const double width = widest_budget(first.findings);
    if (first.off.empty() && (is_likely || width != own_width || !failure.off.empty()))
      by_width[i] = {is_likely ? 0 : width, name};
  });
  std::ranges::sort(by_width);
  JudgeOptions again = options;
  again.gpu = nullptr;  // It would leave open every line that strains a floor, and not a sample.
  again.sample = std::min(options.sample, share_judged_again(failure.findings));
  std::vector<std::string> passing;
  for (const auto& [width, name] : std::span(by_width).first(most_full_verdicts)) {
    if (!name.empty() &&
        judge(question, contract.with(Contract(name)), again).findings.outcome() == Outcome::pass)
      passing.emplace_back(name);
  }
  return passing;
}

}  // namespace ulpwise
