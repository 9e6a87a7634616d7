#include <fmt/ranges.h>

#include <set>

#include "cases/inputs/generate.hpp"
#include "cases/recipe.hpp"
#include "oracle/problem/text.hpp"
#include "reports/curves.hpp"
#include "reports/outcomes.hpp"
#include "sweeps/runs/runs.hpp"

namespace ulpwise {

namespace {

void keep_groups(Suite& suite, const std::vector<std::string>& wanted) {
  std::vector<std::string_view> names;
  for (const Group& group : suite.groups) {
    if (std::count(names.begin(), names.end(), group.terms.name) == 0)
      names.push_back(group.terms.name);
  }
  const auto among = [](const auto& list, std::string_view name) {
    return std::any_of(list.begin(), list.end(),
                       [&](auto& each) { return normalised(each) == normalised(name); });
  };
  for (const std::string& name : wanted) {
    if (!among(names, name)) refuse_unknown("group", name, names);
  }
  std::erase_if(suite.groups, [&](const Group& group) { return !among(wanted, group.terms.name); });
}

}  // namespace

void RunPlan::choose_jobs(const Axes& overrides, std::string_view only) {
  // A mistake anywhere in a suite is refused, though only some of its groups will run.
  if (!suite.name.empty()) jobs = jobs_of(suite);
  if (!suite.name.empty() && overrides.empty() && only.empty()) return;
  if (!only.empty()) keep_groups(suite, split(only, ","));
  std::erase_if(suite.groups, [&](const Group& group) {
    return group.axes.contains("op") &&
           std::none_of(subjects.begin(), subjects.end(), [&](const Subject& subject) {
             return subject.op == normalised(group.axes.at("op").front());
           });
  });
  if (!suite.groups.empty()) jobs = jobs_of(suite, overrides);
  if (suite.groups.empty()) jobs.clear();
}

void RunPlan::keep_case(std::string_view name) {
  if (!name.empty())
    std::erase_if(jobs, [&](const Job& job) { return !test_name(job).ends_with(name); });
  require_work();
}

double cost_of(const Job& job) {
  double cost = 1e6 + recipe_of(job.test_case.op()).work(job.test_case);
  const Inputs inputs = outline(job.test_case);
  for (const auto& [name, tensor] : inputs.problem.tensors())
    cost += 100 * static_cast<double>(tensor.size());
  return cost;
}

void RunPlan::require_work() const {
  for (const Subject& subject : subjects) {
    if (std::none_of(jobs.begin(), jobs.end(),
                     [&](const Job& job) { return subject.takes(job); })) {
      refuse("no case of this run is for {}, which runs {}", in_quotes(subject.name), subject.op);
    }
  }
}

std::string RunPlan::configuration(const Runner& runner) const {
  Keys all = runner.options().replay_keys;
  all.erase("device");
  all["over"] = suite.swept_key;
  all["arch"] += runner.device().arch;
  all["contract"] = runner.options().trial.contract.name();
  for (const Subject& subject : subjects) all["kernels"] += subject.address + "\n";
  for (const Job& job : jobs) {
    const auto tolerance = runner.options().trial.check.tolerance
                               ? runner.options().trial.check.tolerance
                               : job.terms.tolerance;
    all["cases"] += stable_id(job.identity());
    if (tolerance) all["cases"] += fmt::format(" {} {} ", tolerance->atol, tolerance->rtol);
  }
  return stable_id(all);
}

std::vector<std::pair<const Subject*, const Job*>> RunPlan::tasks() const {
  std::vector<std::pair<const Subject*, const Job*>> all;
  for (const Subject& subject : subjects) {
    std::set<std::string> ids;
    for (const Job& job : jobs) {
      if (subject.takes(job) && ids.insert(stable_id(job.identity())).second)
        all.emplace_back(&subject, &job);
    }
  }
  return all;
}

std::string test_name(const Job& job) {
  std::string name = job.terms.name + "_" + stable_id(job.identity());
  std::replace_if(
      name.begin(), name.end(), [](unsigned char letter) { return std::isalnum(letter) == 0; },
      '_');
  return name;
}

std::string finish_run(const RunPlan& plan, const Runner& runner, const Ledger& ledger) {
  std::string text;
  for (const Curve& curve : curves_in(ledger.records())) {
    text += fmt::format("{}, {}, over {}:\n  {}\n  {}\n", printable(curve.kernel),
                        printable(curve.series), curve.key, curve.ranges(), curve.growth());
  }
  std::vector<std::string> names;
  names.reserve(plan.subjects.size());
  for (const Subject& subject : plan.subjects) names.push_back(printable(subject.name));
  text += fmt::format("{} on {} ({}): {}\n", fmt::join(names, ", "), runner.device().target,
                      runner.device().name, OutcomeCounts(ledger.records()).summary());
  if (const auto report = ledger.write_report())
    text += fmt::format("report: {}\n", report->string());
  return text;
}

}  // namespace ulpwise
