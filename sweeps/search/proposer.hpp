// The cases of a search: those that passed, with some keys changed. It knows no operation.
#pragma once

#include "oracle/aiming/draws.hpp"
#include "oracle/problem/vocabulary.hpp"
#include "sweeps/search/sizes.hpp"

namespace ulpwise {

class Proposer {
 public:
  // `starts` are of one operation, and there is one at least. The keys in `given` keep to the
  // values that they have there.
  Proposer(std::vector<Job> starts, std::set<std::string> given, bool finite, std::uint64_t seed);

  // Empty if the keys that it drew disagree.
  std::optional<Job> next();
  // What came of the last one. Sizes grow only while cases are quick.
  void follow(const Job& job, double budget_used, bool is_quick);
  // The kernel takes that departure from its example, so it is crossed with the rest.
  void allow(const std::string& key, const std::string& value) { allowed_[key].push_back(value); }
  // It was declined or undefined, as others of its shape will be.
  void leave_shape() { burst_ = 0; }
  // The formula may have no step for its aim.
  void doubt_aims(const Job& job);
  // For each input that has rows, a case that puts its last beyond 2^31 elements.
  std::vector<Job> far_apart() const;
  // The first start with one input of an example at a time shifted or scaled.
  std::vector<Job> each_input_moved() const;

 private:
  bool is_free(const std::string& key) const { return !given_.contains(key); }
  std::int64_t next_size(const SizeSlot& slot);
  std::optional<Job> resized(Job job);
  Job with_other_features(Job job);
  std::string other_value(const Job& job, const KeyEntry& entry);
  std::string other_layout(const Job& job);
  Keys other_values();
  std::vector<Keys> moves_of_inputs(const Keys& move) const;
  std::string next_aim();
  std::optional<Job> nearby(const Job& job);

  std::vector<Job> starts_;
  std::set<std::string> given_;
  std::map<std::string, std::set<std::string>> seen_;  // The values of the starts' keys.
  std::map<std::string, std::vector<std::string>> allowed_;
  std::vector<std::string_view> aims_;
  std::map<std::string, int> doubts_;  // By aim; -1 once it has served.
  double largest_quick_ = 0;           // In elements.
  std::int64_t followed_ = 0;          // Cases so far.
  Draws draws_;

  std::map<std::string, std::vector<std::int64_t>> decks_;  // Sizes that a key has yet to take.
  std::map<std::string, std::int64_t> ceilings_;
  // A new shape may cost a compilation, so several cases share it.
  std::optional<Job> shape_;
  std::int64_t burst_ = 0;
  std::multimap<double, Job> closest_;  // By their share of the budget.
};

}  // namespace ulpwise
