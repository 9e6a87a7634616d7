// Tries every edit on the slice with the worst element, and the best of them on all the slices.
#pragma once

#include <deque>

#include "oracle/diagnosis/fitting.hpp"

namespace ulpwise::engine {

// Of evidence. Thousands of edits are tried, and the best of e^8 gets this far by chance.
constexpr double least_worth = 16;
// With less than this, a few elements decide, and so each must be explained.
constexpr double ample_worth = 64;

// An edit that accounts for the errors.
struct Explanation {
  Fitted fitted;
  bool is_local = false;  // It does so around the worst element, and not everywhere.
};

// Both, each with its own parameters.
Edit both(const Fitted& first, const Fitted& second);
// Whether the edit removes most of the deviance beyond a sound kernel's.
bool leaves_little(const Edit& edit, Score score, double leeway = 1);

class Search {
 public:
  // With that share of the usual allowance of work.
  Search(const FailedOutput& failed, double share);

  // The best first, and then those that fit as well. Empty where nothing accounts for the errors.
  const std::vector<Explanation>& explanations() const { return explanations_; }
  // The edits that came nearest over all the slices, the best first.
  const std::vector<Fitted>& nearest() const { return nearest_; }
  // Those that were tried, and how many were not, for want of time.
  const std::vector<const Edit*>& tried() const { return tried_; }
  double allowance() const { return allowance_; }
  std::size_t untried() const { return untried_; }
  // Of steps that have far fewer elements than the output. The best first.
  const std::vector<SuspectStep>& suspects() const { return suspects_; }
  // Whether one wrong value for each row, at some step, gives the output.
  bool enters_by_row() const;

 private:
  std::vector<const Edit*> affordable(const Edits& edits, double left);
  void try_edits(std::span<const Edit* const> edits, std::vector<Fitted>& candidates);
  bool leaves_nothing() const;
  void find_suspects();
  std::vector<Fitted> confirmed(std::span<const Fitted> candidates);
  // For what follows the first ranking. It takes the work off what is left.
  bool affords(double work);
  void combine(std::span<const Fitted> candidates);
  bool accounts_for_errors(const Fitted& fitted, double without_a_cause) const;
  void keep_ties(std::span<const Fitted> ranked, double without_a_cause, bool is_local);

  const FailedOutput& failed_;
  Edits edits_, rare_edits_;
  double allowance_, left_to_confirm_ = allowance_;
  std::deque<Edit> combined_;
  std::vector<const Edit*> tried_;
  std::size_t untried_ = 0;
  std::vector<SuspectStep> suspects_;
  std::vector<Fitted> nearest_;
  std::vector<Explanation> explanations_;
};

}  // namespace ulpwise::engine
