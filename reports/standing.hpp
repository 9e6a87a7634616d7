// The one rule. A run is green if nothing failed, all that the user named was judged, and each
// kernel was judged on something. Every front end takes its verdict from here.
#pragma once

#include <span>

#include "reports/record.hpp"

namespace ulpwise {

// How much of a run some records are meant to be.
enum class Extent {
  whole,
  shard,
  test,  // One case under a test runner, whose other tests have the rest.
};

struct Standing {
  bool failed = false;
  bool any_passed = false;
  std::vector<std::string> shortfalls;  // Results that were planned and are not there.
  std::vector<std::string> objections;  // What else keeps it from being green.

  // 0 for green, 1 for a failure or an incomplete run, and 3 for the rest.
  int exit_status() const { return failed || !shortfalls.empty() ? 1 : objections.empty() ? 0 : 3; }
  bool is_green() const { return exit_status() == 0; }
  // A line for each shortfall and objection.
  std::string text() const;
};

Standing standing_of(std::span<const Record> records, Extent extent = Extent::whole);

// Why this record, unless it is an alarm, keeps any run that holds it from being green.
std::optional<std::string> objection_to(const Record& record);

// For a kernel that was judged on no case, or on none with that one of Record::requests.
std::string never_judged(std::string_view kernel, std::string_view request);

}  // namespace ulpwise
