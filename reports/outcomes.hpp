// What each record comes to, and the counts of many.
#pragma once

#include <ulpwise/report.hpp>

#include <set>
#include <span>

#include "reports/record.hpp"

namespace ulpwise {

// As a record holds it.
std::string gate_name(Gate gate);
// The gate that the user chose. With none, a tolerance that was given counts too.
std::string gate_for(const Findings& findings, const std::string& chosen);

// The budget's outcome, the tolerance's or the worse of them, as the record's gate says. What the
// runner found beside wrong values, such as an overrun, counts under every gate. A pass with an
// omission is inconclusive.
Outcome gated_outcome(const Record& record);

// Of two results of one case, the worse is the one that counts.
bool is_worse(const Record& record, const Record& other);

// Whether the record needs attention: it went wrong, is not known to, and is not a sweep's planted
// fault.
bool is_alarm(const Record& record);

inline bool is_judged(Outcome outcome) { return outcome == Outcome::pass || went_wrong(outcome); }

class OutcomeCounts {
 public:
  OutcomeCounts() = default;
  explicit OutcomeCounts(std::span<const Record> records);

  void add(const Record& record);
  std::int64_t count(Outcome outcome) const;
  // Planted faults that a sweep did not catch.
  std::vector<std::string> missed_faults() const;
  // Of the suites, and of results that do not belong together. Each is there once.
  std::vector<std::string> warnings() const;
  // Whether more cases were declined or inconclusive than were judged.
  bool is_mostly_unjudged() const;
  // Whether any case was, or has a gap.
  bool has_blanks() const { return unjudged() + with_gaps_ > 0; }
  std::string summary() const;

 private:
  std::int64_t unjudged() const { return count(Outcome::declined) + count(Outcome::inconclusive); }

  std::map<Outcome, std::int64_t> counts_;
  std::int64_t cases_ = 0, known_ = 0, now_passing_ = 0, rightly_declined_ = 0, with_gaps_ = 0;
  std::set<std::string> warnings_;
  // By kernel and configuration.
  std::map<std::pair<std::string, std::string>, std::set<std::string>> contents_;
  std::map<std::string, std::int64_t> catches_;  // By planted fault, in a sweep.
};

}  // namespace ulpwise
