#include <fmt/ranges.h>

#include <set>

#include "cases/inputs/aimed.hpp"
#include "cases/recipe.hpp"
#include "cases/suites/warnings.hpp"
#include "kernels/catalogue.hpp"
#include "kernels/settings.hpp"
#include "oracle/problem/text.hpp"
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

bool has_op_of(const Group& group, std::span<const Subject> subjects) {
  return !group.axes.contains("op") ||
         std::any_of(subjects.begin(), subjects.end(), [&](const Subject& subject) {
           return subject.op == normalised(group.axes.at("op").front(), '-');
         });
}

// It lists a kernel that another run may bring.
bool is_for_others(const Terms& terms, std::span<const Subject> subjects) {
  return std::ranges::any_of(terms.kernels, [&](const std::string& listed) {
    return std::ranges::none_of(subjects,
                                [&](const Subject& each) { return each.is_listed_as(listed); });
  });
}

// Those that the user wrote or chose, and that no kernel of the run takes.
std::set<std::string> dropped_groups(const RunPlan& plan) {
  std::set<std::string> taken, warnings;
  for (const Group& group : plan.suite.groups) {
    const auto takes = [&](const Subject& subject) {
      return has_op_of(group, {&subject, 1}) && subject.is_among(group.terms.kernels);
    };
    if (std::ranges::any_of(plan.subjects, takes)) {
      taken.insert(group.terms.name);
    } else if (const Terms& terms = group.terms; terms.is_named &&
                                                 !is_for_others(terms, plan.subjects) &&
                                                 terms.expect != "anything" && !plan.names_its_op) {
      warnings.insert(
          fmt::format("{}: no kernel of this run does {}; add one, or choose with --op or --only",
                      group.place, group.axes.at("op").front()));
    }
  }
  for (const Group& group : plan.suite.groups) {
    if (plan.is_selection && !plan.names_its_op && !taken.contains(group.terms.name))
      warnings.insert(
          fmt::format("the group {} is for no kernel of this run", in_quotes(group.terms.name)));
  }
  return warnings;
}

// Those that the flags bring to every group that they apply to.
std::vector<std::string> mistakes_in_flags(const Suite& suite, const Axes& flags) {
  std::optional<std::vector<std::string>> common;
  for (Group group : suite.groups) {
    const auto applies = [&](const auto& flag) { return is_case_key(group.recipe(), flag.first); };
    if (flags.empty() || group.is_imported || !std::all_of(flags.begin(), flags.end(), applies))
      continue;
    group.place.clear();
    const std::vector<std::string> own = likely_mistakes({.groups = {group}});
    for (const auto& [key, values] : flags) {
      group.axes[key] = values;
      for (Axes& alternative : group.each) alternative.erase(key);
    }
    const std::vector<std::string> all = likely_mistakes({.groups = {group}});
    if (!common) common = all;
    std::erase_if(*common, [&](const std::string& mistake) {
      return std::count(all.begin(), all.end(), mistake) ==
             std::count(own.begin(), own.end(), mistake);
    });
    if (common->empty()) break;
  }
  return common.value_or(std::vector<std::string>{});
}

// Flags are for the kernels of this run.
void warn_of_idle_settings(const Axes& flags, RunPlan& plan) {
  for (const SettingEntry& setting : schedule_settings()) {
    const auto uses = [&](const Task& task) {
      return !task.first->ignores(task.second->test_case, setting.name);
    };
    if (flags.contains(setting.name) && std::ranges::none_of(plan.tasks(), uses)) {
      plan.suite.warnings.push_back(fmt::format(
          "{} has no effect: no kernel of this run reads it in these cases", setting.name));
    }
  }
}

// A suite may be for others too, so a setting is idle only if no built-in kernel would read it.
std::set<std::string> idle_settings_in_groups(const RunPlan& plan) {
  std::set<std::string> warnings;
  for (const Group& group : plan.suite.groups) {
    const auto takes = [&](const Subject& subject) { return has_op_of(group, {&subject, 1}); };
    const auto is_own = [&](const Subject& each) {
      return takes(each) && !is_builtin(each.address);
    };
    if (!group.terms.is_named || group.is_imported || !has_op_of(group, plan.subjects) ||
        is_for_others(group.terms, plan.subjects) || std::ranges::any_of(plan.subjects, is_own))
      continue;
    for (const SettingEntry& setting : schedule_settings()) {
      const auto has_it = [&](const Axes& axes) { return axes.contains(setting.name); };
      if (!has_it(group.axes) && std::ranges::none_of(group.each, has_it)) continue;
      bool is_read = false;
      visit_cases(group, {}, [&](const Keys& keys) {
        const Case test_case(keys, group.own);
        is_read = std::ranges::any_of(kernel_catalogue(), [&](const KernelEntry& entry) {
          return entry.op == test_case.op() && !entry.is_fault() &&
                 reads_setting(entry.name, test_case.settings(), setting.name);
        });
        return !is_read;
      });
      if (!is_read)
        warnings.insert(
            fmt::format("{}: {} has no effect on a built-in kernel", group.place, setting.name));
    }
  }
  return warnings;
}

bool has_tolerance(const Job& job) { return job.terms.tolerance.has_value(); }

bool is_known_kernel(std::string_view listed, std::span<const Subject> subjects) {
  const auto builtin = kernel_catalogue();
  return std::any_of(subjects.begin(), subjects.end(),
                     [&](const Subject& subject) { return subject.is_listed_as(listed); }) ||
         std::any_of(builtin.begin(), builtin.end(), [&](const KernelEntry& entry) {
           return lists_kernel(listed, fmt::format("{}{}", builtin_prefix, entry.name));
         });
}

// A run that is resumed must have the same.
std::string configuration_of(const RunPlan& plan, const Runner& runner) {
  Keys all = runner.options().replay_keys;
  all.erase("device");
  if (const RunnerOptions& options = runner.options(); options.seconds > 0)
    all["search"] = fmt::format("{} {}", options.seconds, options.finite);
  all["over"] = plan.suite.swept_key;
  all["arch"] += runner.device().arch;
  all["contract"] = runner.options().trial.contract.name();
  for (const Subject& subject : plan.subjects) all["kernels"] += subject.address + "\n";
  for (const Job& job : plan.jobs) {
    const auto tolerance = runner.options().trial.check.tolerance
                               ? runner.options().trial.check.tolerance
                               : job.terms.tolerance;
    all["cases"] += id_of(job);
    if (tolerance) all["cases"] += fmt::format(" {} {} ", tolerance->atol, tolerance->rtol);
  }
  return stable_id(all);
}

}  // namespace

void RunPlan::choose_jobs(const Axes& overrides, std::string_view only) {
  for (const auto& [key, values] : overrides) given_keys.insert(key);
  // A mistake in any group of the user's is refused, though only some will run. The built-in groups
  // of other operations have none, and take longer to go through than a small suite takes to run.
  if (!suite.name.empty()) {
    Suite checked = suite;
    std::erase_if(checked.groups, [&](const Group& group) {
      return !group.terms.is_named && !has_op_of(group, subjects);
    });
    jobs = jobs_of(checked);
  }
  std::ranges::move(idle_known_failures(suite, overrides), std::back_inserter(suite.warnings));
  is_selection = !only.empty();
  if (is_selection) keep_groups(suite, split(only, ","));
  std::ranges::move(dropped_groups(*this), std::back_inserter(suite.warnings));
  if (!overrides.contains("schedule") && !overrides.contains("assignment"))
    std::ranges::move(idle_settings_in_groups(*this), std::back_inserter(suite.warnings));
  if (!suite.name.empty() && overrides.empty() && only.empty()) return;
  std::erase_if(suite.groups, [&](const Group& group) { return !has_op_of(group, subjects); });
  if (!suite.groups.empty()) jobs = jobs_of(suite, overrides);
  if (suite.groups.empty()) jobs.clear();
  std::erase_if(
      jobs, [](const Job& job) { return !is_within_bounds(job.test_case) && !job.terms.is_named; });
  if (overrides.contains("inputs") || overrides.contains("aim"))
    std::erase_if(jobs, [](const Job& job) { return job.terms.is_speculative; });
  for (Job& job : jobs) {
    if (job.terms.is_named || job.terms.may_be_inconclusive() || job.terms.expect == "declined")
      continue;
    if (is_selection) job.requests.push_back("name=" + job.terms.name);
    for (const auto& [key, value] : job.given) {
      if (overrides.contains(key)) job.requests.push_back(fmt::format("{}={}", key, value));
    }
  }
  for (const std::string& mistake : mistakes_in_flags(suite, overrides))
    suite.warnings.push_back(mistake);
  warn_of_idle_settings(overrides, *this);
}

void RunPlan::keep_case(std::string_view name) {
  if (!name.empty()) {
    is_selection = true;
    left_out_a_tolerance = std::any_of(jobs.begin(), jobs.end(), has_tolerance);
    std::erase_if(jobs, [&](const Job& job) { return !is_called(job, name); });
  }
  require_work();
}

double cost_of(const Job& job) {
  double cost = 1e6 + job.test_case.recipe().work(job.test_case);
  const Inputs inputs = outline(job.test_case);
  for (const auto& [name, tensor] : inputs.problem.tensors())
    cost += 100 * static_cast<double>(tensor.size());
  return cost;
}

void RunPlan::require_work() const {
  for (const Subject& subject : subjects) {
    if (std::none_of(jobs.begin(), jobs.end(),
                     [&](const Job& job) { return subject.takes(job); })) {
      const std::vector<std::string> hints = warnings();
      refuse("no case of this run is for {}, which runs {}{}", in_quotes(subject.name), subject.op,
             hints.empty() ? "" : "; " + printable(hints.back()));
    }
  }
}

void RunPlan::require_no_search(const RunnerOptions& options, std::string_view what) {
  if (options.seconds > 0) refuse("{} has no search; give seconds to a run of a whole suite", what);
}

void RunPlan::require_tolerance(const RunnerOptions& options) const {
  if (options.gate.empty() || options.gate == "budget" || options.trial.check.tolerance ||
      left_out_a_tolerance || std::any_of(jobs.begin(), jobs.end(), has_tolerance)) {
    return;
  }
  refuse("--gate {} needs --atol or --rtol, or tolerances in the suite", options.gate);
}

std::vector<std::string> RunPlan::warnings() const {
  std::vector<std::string> all = suite.warnings;
  const auto require_known = [&](const std::string& listed, const std::string& subject) {
    if (is_known_kernel(listed, subjects) || std::ranges::count(suite.kernels, listed) > 0) return;
    all.push_back(fmt::format(
        "{} is for {}, which is no kernel that is built in, in this run, or among the file's "
        "'kernels'",
        subject, in_quotes(listed)));
  };
  for (const Group& group : suite.groups) {
    if (!has_op_of(group, subjects)) continue;
    for (const std::string& listed : group.terms.kernels)
      require_known(listed, group.place + ": the group " + in_quotes(group.terms.name));
  }
  for (const KnownFailure& known : suite.known_failures) {
    const auto is_at_stake = [&](const Job& job) {
      return std::ranges::any_of(subjects, [&](const Subject& each) { return each.takes(job); }) &&
             known.covers(job);
    };
    if (known.kernel && known.is_specific() && !is_known_kernel(*known.kernel, subjects) &&
        std::ranges::any_of(jobs, is_at_stake))
      require_known(*known.kernel, known.place + ": this known failure");
  }
  // Every record holds them.
  constexpr std::size_t most_warnings = 20;
  if (const std::size_t count = all.size(); count > most_warnings) {
    all.resize(most_warnings);
    all.push_back(fmt::format("the suite has {} more warnings", count - most_warnings));
  }
  return all;
}

RunFacts RunPlan::facts(const Runner& runner) const {
  RunFacts facts{.configuration = configuration_of(*this, runner),
                 .warnings = warnings(),
                 .is_selection = is_selection};
  // All that a record depends on and that may change under the same command line.
  Keys content{{"program", runner.options().program},
               {"versions", keys_text(runner.device().versions)},
               {"chip", runner.options().trial.contract.arch()},
               {"warnings", fmt::format("{}", facts.warnings)}};
  for (const KnownFailure& known : suite.known_failures) {
    content["known"] +=
        fmt::format("{}\n{}\n{}\n{}\n{}\n", known.kernel.value_or("*"), known.name.value_or("*"),
                    known.reason, keys_text(known.keys), known.outcomes);
  }
  for (const Job& job : jobs)
    content["terms"] +=
        fmt::format("{} {} {}\n", job.terms.is_named, job.terms.expect, job.requests);
  std::set<CaseName> cases;
  for (const auto& [subject, job] : tasks()) cases.emplace(subject->name, id_of(*job));
  facts.cases = std::make_shared<const std::set<CaseName>>(std::move(cases));
  for (const Subject& subject : subjects) {
    content["kernel"] = subject.content;
    facts.contents[subject.name] = stable_id(content);
  }
  return facts;
}

Ledger::Rerun RunPlan::rerun_with(Runner& runner) const {
  return [this, &runner](const Record& finished) -> std::string {
    for (const auto& [subject, job] : tasks()) {
      if (subject->name == finished.kernel && id_of(*job) == finished.id)
        return runner.record_of(*subject, *job, runner.launch(*subject, *job)).outputs_digest;
    }
    return "";
  };
}

void RunPlan::mark_if_known(const Task& task, Record& record) const {
  const auto reason = [&](Outcome outcome) {
    return known_failure(suite, *task.second, task.first->full_name(), outcome);
  };
  const Outcome outcome = gated_outcome(record);
  record.known_failure = reason(outcome).value_or("");
  // Or else each variant that went wrong is listed.
  if (record.known_failure.empty() && task.second->test_case.wants_every_variant()) {
    for (const VariantResult& variant : record.variants) {
      if (!went_wrong(variant.outcome)) continue;
      const Job job = task.second->with_variant(variant.name.empty() ? "none" : variant.name);
      record.known_failure =
          known_failure(suite, job, task.first->full_name(), variant.outcome).value_or("");
      if (record.known_failure.empty()) break;
    }
  }
  if (outcome == Outcome::crashed && record.known_failure.empty() && reason(Outcome::fail))
    record.findings.notes.emplace_back("its known failure does not say 'outcome: crashed'");
}

std::vector<Task> RunPlan::tasks() const {
  std::vector<Task> all;
  for (const Subject& subject : subjects) {
    std::set<std::string> ids;
    for (const Job& job : jobs) {
      if (subject.takes(job) && ids.insert(id_of(job)).second) all.emplace_back(&subject, &job);
    }
  }
  return all;
}

std::string short_name(const Job& job) {
  std::string name = job.terms.name + "_" + id_of(job);
  std::replace_if(
      name.begin(), name.end(), [](unsigned char letter) { return std::isalnum(letter) == 0; },
      '_');
  return name;
}

bool is_called(const Job& job, std::string_view name) {
  return name.find('=') == std::string_view::npos ? short_name(job).ends_with(name)
                                                  : test_name(job) == name;
}

std::string summary_of(const RunPlan& plan, const Runner& runner, const Ledger& ledger,
                       Detail detail) {
  std::vector<std::string> names;
  names.reserve(plan.subjects.size());
  for (const Subject& subject : plan.subjects) names.push_back(printable(subject.name));
  if (names.size() > 3) names = {fmt::format("{} kernels", names.size())};
  const DeviceInfo& device = runner.device();
  return (device.unguarded.empty() ? "" : "note: " + device.unguarded + "\n") +
         ledger.summary(
             fmt::format("{} on {} ({}): ", fmt::join(names, ", "), device.target, device.name),
             detail);
}

}  // namespace ulpwise
