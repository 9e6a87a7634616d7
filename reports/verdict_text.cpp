#include <ulpwise/report.hpp>

#include "oracle/problem/text.hpp"
#include "oracle/problem/vocabulary.hpp"
#include "reports/outcomes.hpp"
#include "reports/standing.hpp"

namespace ulpwise {
namespace {

Record record_of_output(const Verdict& verdict, std::optional<Gate> gate) {
  if (gate == Gate::tolerance && !verdict.tolerance_outcome())
    refuse("Gate::tolerance needs a tolerance among the check's options");
  return {.kernel = "the output",
          .findings = verdict.findings(),
          .named = "case",
          .gate = gate_for(verdict.findings(), gate ? gate_name(*gate) : "")};
}

Assessment assessment_of(Record record, bool strict) {
  record.strict = strict;
  const Standing standing = standing_of({&record, 1}, Extent::test);
  return {standing.is_green(), !record.findings.gaps.empty(), describe(record) + standing.text()};
}

}  // namespace

Outcome gated_outcome(const Verdict& verdict, Gate gate) {
  return gated_outcome(record_of_output(verdict, gate));
}

std::vector<std::string> gaps_in(const Verdict& verdict) { return verdict.findings().gaps; }

std::string describe(const Verdict& verdict) { return describe(record_of_output(verdict, {})); }

Assessment assess(const Problem& problem, const Verdict& verdict, std::optional<Gate> gate,
                  bool strict) {
  Record record = record_of_output(verdict, gate);
  record.omissions = idle_keys(resolve(problem));
  return assessment_of(std::move(record), strict);
}

Assessment assess(const Verdict& verdict, std::optional<Gate> gate, bool strict) {
  return assessment_of(record_of_output(verdict, gate), strict);
}

}  // namespace ulpwise
