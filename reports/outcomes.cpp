#include "reports/outcomes.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace ulpwise {
namespace {

bool is_swept_fault(const Record& record) { return record.planted && !record.sweep.key.empty(); }

}  // namespace

std::string gate_name(Gate gate) {
  return gate == Gate::budget ? "budget" : gate == Gate::tolerance ? "tolerance" : "both";
}

Outcome gated_outcome(const Record& record) {
  const Findings& findings = record.findings;
  if (!findings.tolerance || record.gate == "budget" || findings.misbehaved)
    return findings.outcome();
  const Outcome plain = findings.tolerance->outcome;
  return record.gate == "tolerance" || plain == Outcome::fail ? plain : findings.outcome();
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
  if (is_swept_fault(record)) catches_[record.kernel] += went_wrong(outcome) ? 1 : 0;
  if (went_wrong(outcome) && !is_alarm(record)) {
    known_ += is_swept_fault(record) ? 0 : 1;
  } else if (outcome == Outcome::declined && record.must_decline) {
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

int OutcomeCounts::exit_status(bool strict) const {
  if (count(Outcome::fail) + count(Outcome::crashed) > 0 || !missed_faults().empty()) return 1;
  if (strict && count(Outcome::declined) + count(Outcome::inconclusive) > 0) return 3;
  return count(Outcome::pass) > 0 ? 0 : 3;
}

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
  for (const auto& [kernel, catches] : catches_) {
    text += catches > 0
                ? fmt::format("; the planted fault {} was caught at {} points", kernel, catches)
                : fmt::format("; the planted fault {} was NOT caught", kernel);
  }
  return text;
}

}  // namespace ulpwise
