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
  std::int64_t planned = 0;  // Records in this shard, before any bisection.
  std::int64_t idle = 0;     // So many of the last shards were left with nothing to do.
  // A digest of the kernel's code and of the program that judged it. Empty if that is not known.
  std::string content;
};

struct SweepPoint {
  std::string key;     // Empty outside a sweep.
  std::string series;  // What tells this curve from the kernel's others.
  double value = 0;
  bool bisected = false;
};

struct Record {
  std::string id;  // Stable: the same case has the same id on any machine and for any kernel.
  std::string kernel;
  std::string name;  // Of the case's group in its suite.
  Keys problem;      // Plain keys, `op` and `dtype` among them.
  Findings findings;
  std::string replay;
  std::string target;
  std::string device;
  Keys versions;
  bool planted = false;  // The kernel has a planted fault.
  bool must_decline = false;
  std::string known_failure;          // The reason, where the suite lists it.
  std::string gate = "budget";        // Or tolerance, or both: which verdict counts.
  std::vector<std::string> warnings;  // About its suite as a whole.
  RunStamp run;
  SweepPoint sweep;
};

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
