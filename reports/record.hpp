// The result of one case, and its stored form: one line of JSON.
#pragma once

#include <ulpwise/problem.hpp>

#include <string>
#include <vector>

#include "oracle/findings.hpp"

namespace ulpwise {

constexpr int record_format = 1;

// The run that made a record, so that it can be resumed and its shards merged.
struct RunStamp {
  std::string configuration;  // The same for every shard of one run.
  std::int64_t shard = 0, shards = 1;
  // Records in this shard, before any bisection. A run with no plan says so once it has ended.
  std::int64_t planned = 0;
  std::int64_t idle = 0;  // So many of the last shards were left with nothing to do.
  // A digest of the kernel's code and of the program that judged it. Empty if that is not known.
  std::string content;
  std::string date;         // In UTC, as 2026-01-31. Older results have none.
  std::int64_t repeat = 0;  // How often the run had judged this kernel and case before.
};

constexpr std::int64_t not_yet_ended = -1;  // For RunStamp::planned.

struct SweepPoint {
  std::string key;     // Empty outside a sweep.
  std::string series;  // What tells this curve from the kernel's others.
  double value = 0;
  bool bisected = false;
};

// What one of a kernel's variants made of a case.
struct VariantResult {
  std::string name;  // Its keys, or empty for the kernel's own choice.
  Outcome outcome = Outcome::pass;
  double budget_used = 0;
  std::string cause;

  std::string title() const { return name.empty() ? "the kernel's own choice" : name; }
};

struct Record {
  std::string id;  // Stable: the same case has the same id on any machine and for any kernel.
  std::string kernel;
  std::string name;  // Of the case's group in its suite.
  std::string test;  // That name and the case's keys, as a test framework shows them.
  Keys problem;      // Plain keys, `op` and `dtype` among them.
  Findings findings;
  std::string replay;
  std::string target;
  std::string device;
  Keys versions;
  std::string outputs_digest;  // Of their bits, where there were any.
  bool planted = false;        // The kernel has a planted fault.

  // What the user asked for, and said beforehand.
  std::string named = "kernel";  // Or "case", or "nothing" where ulpwise chose the kernel too.
  // Such as "dtype=fp32", where the user named that much of a case that ulpwise chose.
  std::vector<std::string> requests;
  std::string expect;           // Empty, or runs, declined, inconclusive or anything.
  std::string known_failure;    // The reason, where the suite lists this outcome, or it passed.
  std::string gate = "budget";  // Or tolerance, or both: which verdict counts.
  bool strict = false;

  std::vector<std::string> omissions;  // What the user named and was not judged, a sentence each.
  std::vector<std::string> warnings;   // About its run as a whole.
  RunStamp run;
  SweepPoint sweep;
  std::vector<VariantResult> variants;  // With several, the findings are those of the worst.
};

using CaseName = std::pair<std::string, std::string>;  // A kernel, and the id of a case.

std::string ulpwise_version();

// Without a line end.
std::string json_line(const Record& record);
// Unknown fields are ignored. Throws BadInput.
Record parse_record(std::string_view line);
bool is_json(std::string_view line);
// One line for a pass, and one for each gap; the full account otherwise. Ends in a line end.
std::string describe(const Record& record);
// Where one output must stand for all: the first that failed, or else the first. It may be null.
const OutputFindings* telling_output(const Record& record);
// Why it was not judged, or how it crashed.
const std::string& reason_of(const Record& record);
// Rounded down, so that only the whole is 100%.
std::string percent_text(double share);
// The kernel, the target and the group.
std::string title_of(const Record& record);

// 16 hex digits that depend on the keys alone.
std::string stable_id(const Keys& keys);
// The words as one command that a POSIX shell reads back unchanged.
std::string shell_command(const std::vector<std::string>& words);
// The keys as flags.
std::vector<std::string> flags_for(const Keys& keys);

}  // namespace ulpwise
