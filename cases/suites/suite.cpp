#include "cases/suites/suite.hpp"

#include <algorithm>
#include <set>

#include "cases/inputs/site.hpp"
#include "cases/recipe.hpp"
#include "cases/suites/pairs.hpp"
#include "oracle/problem/text.hpp"
#include "oracle/problem/vocabulary.hpp"

namespace ulpwise {
namespace {

using AxisViews = std::map<std::string_view, std::span<const std::string>>;
using Visit = std::function<bool(const Keys&)>;

// Each key goes through all its values, in a new order each time round.
bool visit_picked(const AxisViews& axes, std::int64_t count, std::string_view name,
                  const Visit& visit) {
  std::map<std::string_view, std::vector<std::string_view>> orders;
  for (const auto& [key, values] : axes) orders[key].assign(values.begin(), values.end());
  for (std::int64_t row = 0; row < count; ++row) {
    Keys keys;
    for (auto& [key, order] : orders) {
      const InputSite site{.stream = stream_of(0, fmt::format("{} {}", name, key)), .row = row};
      const std::int64_t slot = row % std::ssize(order);
      std::swap(order[slot], order[slot + random_below(site, std::ssize(order) - slot)]);
      keys.emplace(key, order[slot]);
    }
    if (!visit(keys)) return false;
  }
  return true;
}

bool visit_pairs(const AxisViews& axes, const Visit& visit) {
  std::vector<int> counts;
  for (const auto& [key, values] : axes) counts.push_back(static_cast<int>(values.size()));
  for (const std::vector<int>& row : rows_with_all_pairs(counts)) {
    Keys keys;
    for (const auto& [key, values] : axes) keys.emplace(key, values[row[keys.size()]]);
    if (!visit(keys)) return false;
  }
  return true;
}

// No more rows are needed, since each has a pair of its own.
double count_of_pairs(const AxisViews& axes) {
  double pairs = 0, earlier = 0;
  for (const auto& [key, values] : axes) {
    pairs += earlier * static_cast<double>(values.size());
    earlier += static_cast<double>(values.size());
  }
  return pairs;
}

double size_of_cross(const AxisViews& axes) {
  double count = 1;
  for (const auto& [key, values] : axes) count *= static_cast<double>(values.size());
  return count;
}

// The last key changes fastest.
bool visit_crossed(const AxisViews& axes, const Visit& visit) {
  const double count = size_of_cross(axes);
  for (std::size_t number = 0; static_cast<double>(number) < count; ++number) {
    Keys keys;
    std::size_t rest = number;
    for (auto axis = axes.rbegin(); axis != axes.rend(); rest /= axis++->second.size())
      keys.emplace(axis->first, axis->second[rest % axis->second.size()]);
    if (!visit(keys)) return false;
  }
  return true;
}

std::vector<AxisViews> alternatives_of(const Group& group, const Axes& overrides) {
  std::vector<AxisViews> all(std::max<std::size_t>(group.each.size(), 1));
  for (std::size_t i = 0; i < all.size(); ++i) {
    AxisViews& axes = all[i];
    if (!group.each.empty()) axes.insert(group.each[i].begin(), group.each[i].end());
    axes.insert(group.axes.begin(), group.axes.end());
    const auto op = axes.find("op");
    if (op == axes.end() || op->second.size() != 1) refuse("a group needs one 'op'");
    for (const auto& [key, values] : overrides) {
      if (is_case_key(group.own ? *group.own : recipe_of(op->second.front()), key))
        axes[key] = values;
    }
  }
  return all;
}

// Runs `work`, and gives its error the group's place.
template <typename Work>
void in_group(const Group& group, Work work) {
  try {
    work();
  } catch (const BadInput& error) {
    if (group.place.empty()) throw;
    refuse("{}: {}", group.place, error.what());
  }
}

bool share_a_kernel(const Terms& one, const Terms& other) {
  const auto overlap = [](std::string_view left, std::string_view right) {
    left = left.substr(0, left.find('+'));
    right = right.substr(0, right.find('+'));
    return lists_kernel(left, right) || lists_kernel(right, left);
  };
  return one.kernels.empty() || other.kernels.empty() ||
         std::find_first_of(one.kernels.begin(), one.kernels.end(), other.kernels.begin(),
                            other.kernels.end(), overlap) != one.kernels.end();
}

// Of a case that two groups have, as much may go unjudged as each of the user's allows.
void join_expectations(Terms& earlier, const Terms& later) {
  if (earlier.is_named && later.is_named) {
    if (earlier.expect == "anything" || later.expect.empty()) earlier.expect = later.expect;
  } else if (later.is_named ||
             (!earlier.is_named && earlier.expect.empty() && earlier.kernels == later.kernels)) {
    earlier.expect = later.expect;
  }
  earlier.is_named |= later.is_named;
}

// A kernel runs one job of each identity, so a tolerance that would be lost goes to the earlier
// job, or else gives the later one an identity of its own.
class DistinctJobs {
 public:
  void add(Job job) {
    std::vector<std::size_t>& twins = by_identity_[keys_text(job.identity())];
    for (const std::size_t twin : twins) {
      Terms& earlier = jobs_[twin].terms;
      if (share_a_kernel(earlier, job.terms)) join_expectations(earlier, job.terms);
      const bool covered = implies(earlier.tolerance, job.terms.tolerance);
      if (earlier.kernels == job.terms.kernels) {
        if (covered) return;
        if (implies(job.terms.tolerance, earlier.tolerance) && twins.size() == 1) {
          earlier.tolerance = job.terms.tolerance;
          return;
        }
      }
      if (!covered && share_a_kernel(earlier, job.terms)) job.tolerance_sets_apart = true;
    }
    twins.push_back(jobs_.size());
    jobs_.push_back(std::move(job));
  }

  std::vector<Job> take() { return std::move(jobs_); }

 private:
  std::vector<Job> jobs_;
  std::map<std::string, std::vector<std::size_t>> by_identity_;
};

// In their one spelling, the listed keys must change nothing, and be keys that the case has.
bool has_keys(const Job& job, const Keys& listed) {
  for (const Need& need : job.test_case.recipe().needs) {
    const auto value = listed.find(need.key);
    if (value != listed.end() && normalised(value->second) != "none" &&
        !job.test_case.has(need.key))
      return false;
  }
  try {
    return job.test_case.with_keys(overlay(job.given, listed)).keys() == job.test_case.keys();
  } catch (const BadInput&) {
    return false;
  }
}

// A variation of an example may have a size that its formula does not take.
bool is_refused(const Keys& keys, const OwnRecipe& own) try {
  return Case(keys, own).keys().empty();
} catch (const BadInput&) {
  return true;
}

}  // namespace

std::string expect_named(std::string_view name) {
  const std::vector<std::string_view> known{"declined", "runs", "inconclusive", "anything"};
  if (std::ranges::count(known, normalised(name)) == 0) refuse_unknown("expect", name, known);
  return normalised(name);
}

const Recipe& Group::recipe() const { return own ? *own : recipe_of(axes.at("op").front()); }

void Suite::expect(std::string_view name) {
  const Terms said{.expect = expect_named(name)};
  for (Group& group : groups) {
    if (group.terms.expect.empty() || !said.may_be_inconclusive()) group.terms.expect = said.expect;
  }
}

bool implies(const std::optional<Tolerance>& strict, const std::optional<Tolerance>& loose) {
  return !loose || (strict && strict->atol <= loose->atol && strict->rtol <= loose->rtol);
}

Keys Job::identity() const {
  Keys keys = test_case.essential_keys();
  if (terms.ignore_limits) keys["ignore_limits"] = "true";
  if (!terms.expect.empty() && !terms.may_be_inconclusive()) keys["expect"] = terms.expect;
  if (!terms.contract.clauses().empty()) keys["contract"] = terms.contract.name();
  if (tolerance_sets_apart && terms.tolerance) {
    keys["atol"] = number_text(terms.tolerance->atol);
    keys["rtol"] = number_text(terms.tolerance->rtol);
  }
  return keys;
}

bool Job::names(const std::string& key) const {
  return terms.is_named || std::ranges::any_of(requests, [&](const std::string& request) {
           return request.starts_with(key + "=");
         });
}

double case_count(const Suite& suite, const Axes& overrides) {
  double count = 0;
  for (const Group& group : suite.groups) {
    in_group(group, [&] {
      for (const AxisViews& axes : alternatives_of(group, overrides)) {
        count += group.in_pairs   ? count_of_pairs(axes)
                 : group.pick > 0 ? static_cast<double>(group.pick)
                                  : size_of_cross(axes);
      }
    });
  }
  return count;
}

void visit_cases(const Group& group, const Axes& overrides, const Visit& visit) {
  in_group(group, [&] {
    for (const AxisViews& axes : alternatives_of(group, overrides)) {
      const bool goes_on = group.in_pairs ? visit_pairs(axes, visit)
                           : group.pick > 0
                               ? visit_picked(axes, group.pick, group.terms.name, visit)
                               : visit_crossed(axes, visit);
      if (!goes_on) return;
    }
  });
}

std::vector<Job> jobs_of(const Suite& suite, const Axes& overrides) {
  if (const double count = case_count(suite, overrides); count > most_cases)
    refuse("the suite has {:.9g} cases; the limit is a million", count);
  DistinctJobs jobs;
  std::set<const Recipe*> ops;
  for (const Group& group : suite.groups) {
    visit_cases(group, overrides, [&](const Keys& keys) {
      if (group.own && !group.terms.is_named && is_refused(keys, group.own)) return true;
      Job job{Case(keys, group.own), group.terms, keys};
      ops.insert(&job.test_case.recipe());
      const auto by_type = suite.tolerances.find(type_named(job.test_case.text("dtype")));
      if (!job.terms.tolerance && by_type != suite.tolerances.end())
        job.terms.tolerance = by_type->second;
      jobs.add(std::move(job));
      return true;
    });
  }
  for (const auto& axis : overrides) {
    if (std::none_of(ops.begin(), ops.end(),
                     [&](auto* op) { return is_case_key(*op, axis.first); }))
      refuse("no case of this run has the key '{}'", axis.first);
  }
  return jobs.take();
}

Job Job::with_variant(const std::string& variant) const {
  Job job = *this;
  job.test_case = test_case.changed({{"variant", variant}});
  job.given["variant"] = variant;
  return job;
}

bool lists_kernel(std::string_view listed, std::string_view kernel) {
  if (kernel.starts_with(builtin_prefix) &&
      !normalised(listed).starts_with(normalised(builtin_prefix))) {
    kernel.remove_prefix(builtin_prefix.size());
  }
  return normalised(listed) == normalised(kernel);
}

bool KnownFailure::is_specific() const {
  const auto is_blank = [](const auto& text) { return text && normalised(*text).empty(); };
  return !is_blank(kernel) && !is_blank(name) && (kernel || name || !keys.empty());
}

bool KnownFailure::covers(const Job& job) const {
  return (!name || normalised(*name) == normalised(job.terms.name)) &&
         (keys.empty() || has_keys(job, keys));
}

std::optional<std::string> known_failure(const Suite& suite, const Job& job,
                                         std::string_view kernel, Outcome outcome) {
  for (const KnownFailure& known : suite.known_failures) {
    if (outcome != Outcome::pass && std::ranges::count(known.outcomes, name_of(outcome)) == 0)
      continue;
    if (!known.is_specific() || (known.kernel && !lists_kernel(*known.kernel, kernel))) continue;
    if (known.covers(job)) return known.reason;
  }
  return std::nullopt;
}

}  // namespace ulpwise
