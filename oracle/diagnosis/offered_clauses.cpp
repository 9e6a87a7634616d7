#include "oracle/diagnosis/offered_clauses.hpp"

#include "oracle/diagnosis/slice.hpp"

namespace ulpwise {
namespace {

constexpr std::size_t most_verdicts = 3;
// Rounding errors of many sizes reach so far, and a fault in a few elements goes further.
constexpr double most_over_rms = 32;
constexpr std::int64_t least_elements_for_spread = 64;
constexpr double most_elements_judged_again = 1 << 18, elements_in_sample = 1 << 13;

// What the errors themselves suggest, of the mechanisms that give no exact values.
std::vector<std::string> clauses_by_errors(const Question& question, const Findings& findings) {
  bool are_zeros = true, are_ties = true, are_spread = true;
  for (const OutputFindings& output : findings.outputs) {
    if (!output.failed()) continue;
    are_zeros = are_zeros && output.zeros_off == output.elements_off;
    are_ties = are_ties && output.worst && output.worst->error_ulps == 0.5;
    are_spread = are_spread && output.elements >= least_elements_for_spread &&
                 output.max_error < most_over_rms * output.rms_error &&
                 output.rms_error < output.rms_exact / 4 && output.wrong_class == 0;
  }
  std::vector<std::string> clauses;
  if (are_zeros) clauses.emplace_back("flush-subnormals");
  if (are_ties) clauses.emplace_back("ties-away");
  for (const char* clause : {"hardware-tanh", "winograd-2x2", "winograd"}) {
    if (are_spread &&
        engine::Program::last_stage(question.formula(), Contract(clause)).matches(clause))
      clauses.emplace_back(clause);
  }
  return clauses;
}

}  // namespace

double share_judged_again(const Findings& findings) {
  double elements = 0;
  for (const OutputFindings& output : findings.outputs)
    elements += static_cast<double>(output.elements);
  return elements > most_elements_judged_again ? elements_in_sample / elements : 1;
}

std::vector<std::string> clauses_that_pass(const Question& question, const Judgement& failure,
                                           const JudgeOptions& options,
                                           std::vector<std::string> fitting, bool has_cause) {
  if (!has_cause)
    std::ranges::copy(clauses_by_errors(question, failure.findings), std::back_inserter(fitting));
  const Contract& own = failure.findings.contract;
  std::set<std::int64_t> worst;
  if (!failure.off.empty())
    worst = {std::ranges::max(failure.off, {}, &ElementOff::budget_used).line_key};
  JudgeOptions again = options;
  again.gpu = nullptr;  // It would leave open every line that strains a floor, and not a sample.
  again.sample = std::min(options.sample, share_judged_again(failure.findings));

  std::set<std::string> tried{own.name()};
  for (const std::string& clauses : fitting) {
    try {
      const Contract contract = own.with(Contract(clauses));
      if (tried.size() > most_verdicts || !tried.insert(contract.name()).second) continue;
      // The worst line rules most out, and a sample may lack it.
      if (!worst.empty() &&
          !judge(question, contract, {.only_lines = &worst, .stops_early = true}).off.empty())
        continue;
      if (judge(question, contract, again).findings.outcome() == Outcome::pass)
        return {Contract(clauses).name()};
    } catch (const BadInput&) {
      continue;  // Most causes are no clause.
    }
  }
  return {};
}

}  // namespace ulpwise
