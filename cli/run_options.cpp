#include "cli/run_options.hpp"

#include <fmt/ranges.h>

#include "cases/importers/importers.hpp"
#include "cases/recipe.hpp"
#include "cases/suites/suite_file.hpp"
#include "cases/suites/values.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

void add_keys(std::vector<Option>& options, std::span<const CaseKey> keys, const std::string& group) {
  for (const CaseKey& key : keys) {
    Option option{std::string(key.name), std::string(key.help), "VALUE", group};
    if (!key.choices.empty()) option.help += fmt::format(": {}", fmt::join(split(key.choices, " "), ", "));
    if (!key.fallback.empty()) option.help += fmt::format(" ({})", key.fallback);
    options.push_back(option);
  }
}

Suite suite_in(const std::vector<std::string>& operands) {
  const std::string joined_words = fmt::format("{}", fmt::join(operands, " "));
  std::error_code absent;
  if (!std::filesystem::exists(operands[0], absent) || operands.size() > 1) {
    if (std::optional<Suite> imported = import_suite(joined_words, "the command line")) return *imported;
  }
  if (operands.size() > 1) refuse("give one suite; a suite can include others");
  return load_suite(operands[0]);
}

void keep_groups(Suite& suite, const std::vector<std::string>& wanted) {
  std::vector<std::string_view> names;
  for (const Group& group : suite.groups) {
    if (std::count(names.begin(), names.end(), group.terms.name) == 0) names.push_back(group.terms.name);
  }
  const auto among = [](const auto& list, std::string_view name) {
    return std::any_of(list.begin(), list.end(), [&](auto& each) { return normalised(each) == normalised(name); });
  };
  for (const std::string& name : wanted) {
    if (!among(names, name)) refuse_unknown("group", name, names);
  }
  std::erase_if(suite.groups, [&](const Group& group) { return !among(wanted, group.terms.name); });
}

}  // namespace

Option kernel_option() {
  return {.name = "kernel", .help = "Kernels, between commas; see 'ulpwise list kernels'", .value_name = "NAME", .gathers = true};
}

std::vector<Option> target_options() {
  const std::string group = "Target";
  return {{"target", "host, cuda, hip, or auto for a GPU if there is one (auto)", "NAME", group},
          {"device", "Which GPU (0)", "NUMBER", group},
          {"wave_size", "On host: 32 or 64 (32)", "NUMBER", group},
          {"matrix_unit", "On host: hopper, cdna2 or cdna3 (hopper)", "NAME", group},
          {"order_seed", "On host: chooses the order of threads and workgroups (0)", "NUMBER", group},
          {"timeout", "Seconds after which a launch counts as a hang (60, and more for large cases)", "NUMBER", group}};
}

std::vector<Option> case_options() {
  std::vector<Option> options;
  add_keys(options, common_keys(), "Keys of any case");
  add_keys(options, setting_keys(), "Schedule");
  for (const Recipe& recipe : recipes()) add_keys(options, recipe.keys, fmt::format("Keys of {}", recipe.name));
  return joined({options, key_options()});
}

WorkerOptions worker_in(const Arguments& arguments, const Shard& shard) {
  const auto small = [&](std::string_view name, std::string_view fallback) {
    return static_cast<int>(std::clamp<std::int64_t>(parse_integer(arguments.text(name, fallback), name), -1, 1 << 20));
  };
  WorkerOptions options{.target = {.device = small("device", std::to_string(shard.local_rank.value_or(0))),
                                   .wraps_device = !arguments.has("device"),
                                   .wave_size = small("wave_size", "32"),
                                   .matrix_unit = arguments.text("matrix_unit", "hopper"),
                                   .order_seed = static_cast<std::uint64_t>(parse_integer(arguments.text("order_seed", "0"), "order_seed"))}};
  if (arguments.has("timeout")) {
    options.timeout = std::chrono::duration<double>(parse_number(arguments.text("timeout"), "timeout"));
    if (!(options.timeout->count() > 0)) refuse("timeout must be above 0");
  }
  const bool models = arguments.has("wave_size") || arguments.has("matrix_unit") || arguments.has("order_seed");
  const std::string target = arguments.text("target", models ? "host" : "auto");
  if (models && normalised(target) != "host") refuse("--wave-size, --matrix-unit and --order-seed are for --target host");
  return choose_worker(std::filesystem::canonical("/proc/self/exe").parent_path(), target, options);
}

RunnerOptions runner_options_in(const Arguments& arguments, const WorkerOptions& worker) {
  RunnerOptions options{.trial = {.contract = Contract(arguments.text("contract"), arguments.text("arch")),
                                  .ignore_limits = arguments.flag("ignore_limits"),
                                  .check = check_options_in(arguments)},
                        .tolerance_reference = precision_in(arguments, "tolerance_reference"),
                        .gate = gate_in(arguments),
                        .replay_keys = arguments.among(joined({target_options(), judging_options(), {{"ignore_limits"}}})),
                        .shrink = arguments.flag("shrink")};
  options.replay_keys["target"] = worker.target_name;
  if (arguments.has("save_failures")) require_folder(options.save_failures.emplace(arguments.text("save_failures")));
  return options;
}

RunPlan plan_in(const Arguments& arguments) {
  RunPlan plan;
  if (!arguments.operands.empty()) plan.suite = suite_in(arguments.operands);
  for (const std::string& name : arguments.has("kernel") ? split(arguments.text("kernel"), ", ") : plan.suite.kernels) {
    const Subject subject = Subject::builtin(name);
    if (std::none_of(plan.subjects.begin(), plan.subjects.end(), [&](auto& other) { return other.name == subject.name; })) {
      plan.subjects.push_back(subject);
    }
  }
  if (plan.subjects.empty()) refuse("name a kernel with --kernel; 'ulpwise list kernels' shows them");

  const std::string& op = plan.subjects[0].op;
  if (arguments.has("op") && normalised(arguments.text("op")) != op) refuse("{} runs {}", plan.subjects[0].name, op);
  if (arguments.operands.empty()) plan.suite.groups = {{.axes = {{"op", {op}}}}};
  if (arguments.has("only")) keep_groups(plan.suite, split(arguments.text("only"), ","));
  if (arguments.has("over")) plan.suite.swept_key = normalised(arguments.text("over"));
  for (Group& group : plan.suite.groups) {
    if (arguments.has("expect")) group.terms.expect = expect_named(arguments.text("expect"));
  }

  // A mistake anywhere in the suite is refused, though only the kernels' own groups will run.
  Axes overrides;
  for (const auto& [key, text] : arguments.among(case_options())) overrides[key] = values_in_flag(text, key);
  if (!overrides.empty()) {
    if (!arguments.operands.empty()) jobs_of(plan.suite);
    std::erase_if(plan.suite.groups, [&](const Group& group) {
      return group.axes.contains("op") && std::none_of(plan.subjects.begin(), plan.subjects.end(), [&](const Subject& subject) {
               return subject.op == normalised(group.axes.at("op").front());
             });
    });
  }
  plan.jobs = jobs_of(plan.suite, overrides);
  plan.require_work();
  return plan;
}

}  // namespace ulpwise
