#include <ulpwise/report.hpp>

#include "reports/outcomes.hpp"

namespace ulpwise {

Outcome gated_outcome(const Verdict& verdict, Gate gate) {
  return gated_outcome(Record{.findings = verdict.findings(), .gate = gate_name(gate)});
}

std::string describe(const Verdict& verdict) {
  return describe(Record{.kernel = "the output", .findings = verdict.findings()});
}

}  // namespace ulpwise
