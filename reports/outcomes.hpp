// Counts outcomes, and turns them into an exit status.
#pragma once

#include <ulpwise/report.hpp>

#include <span>

#include "reports/record.hpp"

namespace ulpwise {

// As a record holds it.
std::string gate_name(Gate gate);

// The budget's outcome, the tolerance's or the worse of them, as the record's gate says. What the
// runner found beside wrong values, such as an overrun, counts under every gate.
Outcome gated_outcome(const Record& record);

// Whether the record needs attention: it went wrong, is not known to, and is not a sweep's planted
// fault.
bool is_alarm(const Record& record);

class OutcomeCounts {
 public:
  OutcomeCounts() = default;
  explicit OutcomeCounts(std::span<const Record> records);

  void add(const Record& record);
  std::int64_t count(Outcome outcome) const;
  // Planted faults that a sweep did not catch.
  std::vector<std::string> missed_faults() const;
  int exit_status(bool strict) const;
  std::string summary() const;

 private:
  std::map<Outcome, std::int64_t> counts_;
  std::int64_t known_ = 0, now_passing_ = 0, rightly_declined_ = 0;
  std::map<std::string, std::int64_t> catches_;  // By planted fault, in a sweep.
};

}  // namespace ulpwise
