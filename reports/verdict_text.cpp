#include <ulpwise/report.hpp>

#include "oracle/problem/text.hpp"
#include "reports/outcomes.hpp"

namespace ulpwise {

Outcome gated_outcome(const Verdict& verdict, Gate gate) {
  if (gate == Gate::tolerance && !verdict.tolerance_outcome())
    refuse("Gate::tolerance needs a tolerance among the check's options");
  return gated_outcome(Record{.findings = verdict.findings(), .gate = gate_name(gate)});
}

std::vector<std::string> gaps_in(const Verdict& verdict) { return verdict.findings().gaps; }

std::string describe(const Verdict& verdict) {
  return describe(Record{.kernel = "the output", .findings = verdict.findings()});
}

}  // namespace ulpwise
