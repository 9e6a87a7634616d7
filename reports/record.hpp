// The result of one case, and its stored form: one line of JSON.
#pragma once

#include <ulpwise/problem.hpp>

#include <string>
#include <vector>

#include "oracle/findings.hpp"

namespace ulpwise {

constexpr int record_format = 1;

struct Record {
  std::string id;  // Stable: the same case has the same id on any machine and for any kernel.
  std::string kernel;
  Keys problem;  // Plain keys, `op` and `dtype` among them.
  Findings findings;
  std::string replay;
  std::string target;
  std::string device;
  Keys versions;
};

// Without a line end.
std::string json_line(const Record& record);
// One line for a pass; the full account otherwise. Ends in a line end.
std::string describe(const Record& record);

// 16 hex digits that depend on the keys alone.
std::string stable_id(const Keys& keys);
// The words as one command that a POSIX shell reads back unchanged.
std::string shell_command(const std::vector<std::string>& words);

// Counts outcomes, and turns them into an exit status.
class OutcomeCounts {
 public:
  void add(Outcome outcome);
  int exit_status(bool strict) const;
  std::string summary() const;

 private:
  std::int64_t count(Outcome outcome) const;
  std::map<Outcome, std::int64_t> counts_;
};

}  // namespace ulpwise
