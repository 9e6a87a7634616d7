#include "sweeps/runner/fairness.hpp"

#include "cases/inputs/aimed.hpp"
#include "oracle/judge/reference.hpp"

namespace ulpwise {
namespace {

// Where the exact value is infinite, a sum in another order or a compensated one gives NaN.
bool swaps_nan_and_infinity(const OutputFindings& output) {
  return output.worst && !std::isfinite(output.worst->got) && !std::isfinite(output.worst->exact);
}

bool passes_in_fp32(Problem problem, const Contract& contract) {
  try {
    for (const auto& [name, values] : plain_reference(problem, Precision::fp32).values) {
      const Tensor rounded(problem.tensor(name).type(), values.shape());
      for (std::int64_t i = 0; i < values.size(); ++i) rounded.set(i, values.at(i));
      problem.set(name, rounded);
    }
  } catch (const BadInput&) {
    return true;  // A formula of several stages is computed in fp64 alone.
  }
  return check(problem, contract, {.diagnose = false}).outcome() != Outcome::fail;
}

}  // namespace

bool is_fair_failure(const Case& test_case, const Trial& trial) {
  const Findings& findings = trial.findings;
  if (findings.outputs.empty()) return true;
  if (non_finite_input(test_case) && std::ranges::any_of(findings.outputs, swaps_nan_and_infinity))
    return false;
  const auto formula =
      formula_for(test_case, trial.problem ? Inputs{*trial.problem} : generate(test_case));
  if (!formula || !is_common_ground(*formula, findings.contract)) return false;
  // A reference that can be run has judged its own result already.
  return !trial.problem || test_case.text("dtype") == "fp64" ||
         passes_in_fp32(*trial.problem, findings.contract);
}

std::optional<Cause> non_finite_input(const Case& test_case) {
  if (std::ranges::count(aims_of(test_case), non_finite_aim) == 0) return std::nullopt;
  return Cause{"non-finite-input",
               "the kernel is wrong where an input holds NaN or an infinity; if yours never do, "
               "pass finite=True or --finite"};
}

}  // namespace ulpwise
