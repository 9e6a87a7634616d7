#include "reports/outcomes.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "reports/phrases.hpp"

namespace ulpwise {
namespace {

bool is_swept_fault(const Record& record) { return record.planted && !record.sweep.key.empty(); }

}  // namespace

std::string gate_name(Gate gate) {
  return gate == Gate::budget ? "budget" : gate == Gate::tolerance ? "tolerance" : "both";
}

std::string gate_for(const Findings& findings, const std::string& chosen) {
  return !chosen.empty() ? chosen : findings.tolerance ? "both" : "budget";
}

Outcome gated_outcome(const Record& record) {
  const Findings& findings = record.findings;
  const bool has_two_verdicts =
      findings.tolerance && record.gate != "budget" && !findings.misbehaved;
  Conclusion gated(has_two_verdicts ? findings.tolerance->outcome : findings.outcome());
  if (record.gate != "tolerance") gated.add(findings.conclusion);
  if (gated.outcome() == Outcome::pass && !record.omissions.empty()) return Outcome::inconclusive;
  return gated.outcome();
}

bool is_worse(const Record& record, const Record& other) {
  const Outcome outcome = gated_outcome(other);
  return Conclusion(outcome).add(gated_outcome(record)).outcome() != outcome;
}

bool is_alarm(const Record& record) {
  return went_wrong(gated_outcome(record)) && record.known_failure.empty() &&
         !is_swept_fault(record);
}

OutcomeCounts::OutcomeCounts(std::span<const Record> records) {
  for (const Record& record : records) add(record);
}

void OutcomeCounts::add(const Record& record) {
  const Outcome outcome = gated_outcome(record);
  ++cases_;
  with_gaps_ += record.findings.gaps.empty() ? 0 : 1;
  warnings_.insert(record.warnings.begin(), record.warnings.end());
  contents_[{record.kernel, record.run.configuration}].insert(record.run.content);
  if (is_swept_fault(record)) catches_[record.kernel] += went_wrong(outcome) ? 1 : 0;
  if (went_wrong(outcome) && !is_alarm(record)) {
    known_ += is_swept_fault(record) ? 0 : 1;
  } else if (outcome == Outcome::declined && record.expect == "declined") {
    ++rightly_declined_;
  } else {
    ++counts_[outcome];
    now_passing_ += outcome == Outcome::pass && !record.known_failure.empty() ? 1 : 0;
  }
}

std::int64_t OutcomeCounts::count(Outcome outcome) const {
  const auto found = counts_.find(outcome);
  return found == counts_.end() ? 0 : found->second;
}

std::vector<std::string> OutcomeCounts::missed_faults() const {
  std::vector<std::string> missed;
  for (const auto& [kernel, catches] : catches_) {
    if (catches == 0) missed.push_back(kernel);
  }
  return missed;
}

std::vector<std::string> OutcomeCounts::warnings() const {
  std::vector<std::string> all(warnings_.begin(), warnings_.end());
  for (const auto& [run, contents] : contents_) {
    if (contents.size() < 2) continue;
    all.push_back(
        fmt::format("the results of {} come from {} different builds of the kernel or of ulpwise",
                    run.first, contents.size()));
  }
  return all;
}

bool OutcomeCounts::is_mostly_unjudged() const { return 2 * unjudged() > cases_; }

std::string OutcomeCounts::summary() const {
  std::string text =
      fmt::format("{} passed, {} failed", count(Outcome::pass), count(Outcome::fail));
  const auto add = [&](std::int64_t number, std::string_view what) {
    if (number > 0) text += fmt::format(", {} {}", number, what);
  };
  for (const Outcome outcome : {Outcome::crashed, Outcome::inconclusive, Outcome::declined}) {
    add(count(outcome), name_of(outcome));
  }
  add(rightly_declined_, "declined as required");
  add(known_, "known to fail");
  add(now_passing_, "listed as failing but passing now");
  add(with_gaps_, "with gaps");
  if (is_mostly_unjudged() && count(Outcome::pass) > 0)
    text += fmt::format("; ONLY {} of {} cases were judged", cases_ - unjudged(), cases_);
  const std::vector<std::string> missed = missed_faults();
  if (const auto caught = std::ssize(catches_) - std::ssize(missed); caught > 0)
    text += fmt::format("; {} caught", counted(caught, "planted fault"));
  for (const std::string& kernel : missed)
    text += fmt::format("; the planted fault {} was NOT caught", kernel);
  return text;
}

}  // namespace ulpwise
