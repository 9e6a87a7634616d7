#include "cases/suites/suite.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "cases/inputs/site.hpp"
#include "cases/recipe.hpp"
#include "oracle/problem/text.hpp"
#include "oracle/problem/vocabulary.hpp"

namespace ulpwise {
namespace {

constexpr double most_cases = 1e6;

// Each key goes through all its values, in a new order each time round.
std::vector<Keys> picked(const Axes& axes, std::int64_t count, std::string_view name) {
  std::vector<Keys> all(count);
  for (const auto& [key, values] : axes) {
    std::vector<std::string> order = values;
    const std::int64_t size = std::ssize(order);
    Site site{.stream = stream_of(0, fmt::format("{} {}", name, key))};
    for (; site.row < count; ++site.row) {
      const std::int64_t slot = site.row % size;
      std::swap(order[slot], order[slot + random_below(site, size - slot)]);
      all[site.row][key] = order[slot];
    }
  }
  return all;
}

std::vector<Keys> crossed(const Axes& axes) {
  std::vector<Keys> all(1);
  for (const auto& [key, values] : axes) {
    std::vector<Keys> wider;
    for (const Keys& keys : all) {
      for (const std::string& value : values) wider.emplace_back(keys)[key] = value;
    }
    all = std::move(wider);
  }
  return all;
}

std::vector<Axes> alternatives_of(const Group& group, const Axes& overrides,
                                  std::set<std::string>& used) {
  std::vector<Axes> all = group.each.empty() ? std::vector<Axes>(1) : group.each;
  for (Axes& axes : all) {
    axes.insert(group.axes.begin(), group.axes.end());
    const auto op = axes.find("op");
    if (op == axes.end() || op->second.size() != 1) refuse("a group needs one 'op'");
    for (const auto& [key, values] : overrides) {
      if (!is_case_key(op->second.front(), key)) continue;
      axes[key] = values;
      used.insert(key);
    }
  }
  return all;
}

double count_of(const Axes& axes, std::int64_t pick) {
  double count = 1;
  for (const auto& [key, values] : axes) count *= static_cast<double>(values.size());
  return pick > 0 ? static_cast<double>(pick) : count;
}

}  // namespace

Expect expect_named(std::string_view name) {
  if (normalised(name) == "declined") return Expect::declined;
  if (normalised(name) == "runs") return Expect::runs;
  refuse_unknown("expect", name, {"declined", "runs"});
}

Keys Job::identity() const {
  Keys keys = test_case.essential_keys();
  if (terms.ignore_limits) keys["ignore_limits"] = "true";
  if (terms.expect != Expect::anything)
    keys["expect"] = terms.expect == Expect::runs ? "runs" : "declined";
  if (!terms.contract.clauses().empty()) keys["contract"] = terms.contract.name();
  return keys;
}

std::vector<Job> jobs_of(const Suite& suite, const Axes& overrides) {
  std::vector<Job> jobs;
  std::set<std::string> seen, used;
  double total = 0;
  for (const Group& group : suite.groups) {
    try {
      for (const Axes& axes : alternatives_of(group, overrides, used)) {
        if ((total += count_of(axes, group.pick)) > most_cases)
          refuse("the suite has over a million cases");
        for (const Keys& keys :
             group.pick > 0 ? picked(axes, group.pick, group.terms.name) : crossed(axes)) {
          Job job{Case(keys), group.terms, keys};
          const auto by_type = suite.tolerances.find(type_named(job.test_case.text("dtype")));
          if (!job.terms.tolerance && by_type != suite.tolerances.end())
            job.terms.tolerance = by_type->second;
          std::string identity = keys_text(job.identity());
          for (const std::string& kernel : job.terms.kernels) identity += " " + kernel;
          if (seen.insert(identity).second) jobs.push_back(std::move(job));
        }
      }
    } catch (const BadInput& error) {
      if (group.place.empty()) throw;
      refuse("{}: {}", group.place, error.what());
    }
  }
  for (const auto& [key, values] : overrides) {
    if (!used.contains(key)) refuse("no case of this run has the key '{}'", key);
  }
  return jobs;
}

bool lists_kernel(std::string_view listed, std::string_view kernel) {
  if (kernel.starts_with(builtin_prefix) &&
      !normalised(listed).starts_with(normalised(builtin_prefix))) {
    kernel.remove_prefix(builtin_prefix.size());
  }
  return normalised(listed) == normalised(kernel);
}

std::optional<std::string> known_failure(const Suite& suite, const Job& job,
                                         std::string_view kernel) {
  for (const KnownFailure& known : suite.known_failures) {
    if (!known.kernel.empty() && !lists_kernel(known.kernel, kernel)) continue;
    if (!known.name.empty() && normalised(known.name) != normalised(job.terms.name)) continue;
    try {
      // In their one spelling, the listed keys must change nothing.
      if (known.keys.empty() ||
          Case(overlay(job.given, known.keys)).keys() == job.test_case.keys()) {
        return known.reason;
      }
    } catch (const BadInput&) {
      continue;
    }
  }
  return std::nullopt;
}

}  // namespace ulpwise
