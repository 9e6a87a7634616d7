// The sizes that a search may change, and a walk through those at which kernels change their path.
#pragma once

#include <deque>
#include <set>

#include "cases/suites/suite.hpp"
#include "sweeps/runner/trial.hpp"

namespace ulpwise {

// In elements. Most cases are small, since what counts is how many there are.
constexpr double small_case = 2e4, middling_case = 3e5, large_case = 4e6;
// Roughly, with a multiplication for a fiftieth of an element.
double elements_in(const Case& test_case);

// `job` with some keys changed, as a case of the search. Empty if the keys disagree.
std::optional<Job> guess_from(const Job& job, const Keys& changes);

// A size, or one of those in a value such as 2x3x5.
struct SizeSlot {
  std::string key;
  std::size_t place = 0;
  std::int64_t step = 1;

  bool operator==(const SizeSlot&) const = default;
  std::int64_t in(const Job& job) const;
  std::optional<Job> set(const Job& job, std::int64_t size) const;
};

// But for the keys in `given`.
std::vector<SizeSlot> size_slots(const Job& job, const std::set<std::string>& given);

// Each size in turn takes the powers of two, their neighbours, and sizes of up to over a million,
// while the others make room. Each pair of sizes also ends in a partial tile, after whole ones.
class SizeLadder {
 public:
  // It climbs from the first start, and a little from a few that differ in a flag or an integer.
  // A size stops growing where a case would take more than `case_seconds`.
  SizeLadder(const std::vector<Job>& starts, const std::set<std::string>& given,
             double case_seconds);

  // Empty once all have been tried. Each needs a call of follow().
  std::optional<Job> next();
  void follow(const Trial& trial, double seconds);

 private:
  struct Climb {
    SizeSlot slot;
    std::int64_t reach;  // The largest size that it can afford.
    double seconds = 0;  // Of the case that set that.
  };
  struct Rung {
    std::size_t start, climb;
    std::int64_t size;
    std::optional<std::size_t> partner;  // Another climb, whose size is large and ragged too.
    std::int64_t least_other = 2;        // One row shows too little.
    bool is_retried = false;
  };

  std::optional<Job> job_at(const Rung& rung) const;

  std::vector<Job> starts_;
  bool varies_inputs_;
  double case_seconds_;
  std::vector<Climb> climbs_;
  std::deque<Rung> rungs_;
};

}  // namespace ulpwise
