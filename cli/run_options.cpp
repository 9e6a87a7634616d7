#include "cli/run_options.hpp"

#include <fmt/ranges.h>

#include "cases/example/declared.hpp"
#include "cases/example/example.hpp"
#include "cases/example/variations.hpp"
#include "cases/importers/importers.hpp"
#include "cases/suites/suite_file.hpp"
#include "cases/suites/values.hpp"
#include "cli/commands.hpp"
#include "oracle/problem/text.hpp"
#include "sweeps/judging_options.hpp"

namespace ulpwise {
namespace {

void add_keys(std::vector<Option>& options, std::span<const CaseKey> keys,
              const std::string& group) {
  for (const CaseKey& key : keys) {
    Option option{std::string(key.name), std::string(key.help), "VALUE", group};
    if (!key.choices.empty())
      option.help += fmt::format(": {}", fmt::join(split(key.choices, " "), ", "));
    if (!key.fallback.empty()) option.help += fmt::format(" ({})", key.fallback);
    if (key.spell == spell_switch) {
      option.value_name.clear();
      option.switch_words = "true false 1 0 true,false false,true";
    }
    options.push_back(option);
  }
}

std::filesystem::path own_folder() {
  return std::filesystem::canonical("/proc/self/exe").parent_path();
}

// A replay line gives them as flags.
void require_own_flags(const Example& example) {
  const std::vector<Option> keys = case_options();
  for (const Option& option : joined({run_command().options, sweep_command().options})) {
    const bool is_own = example.scalars.contains(option.name) ||
                        std::ranges::count(example.sizes, option.name, &FreeSize::name) > 0;
    if (is_own && std::ranges::count(keys, option.name, &Option::name) == 0)
      refuse("{} cannot name a size or a scalar: it is a flag", in_quotes(option.name));
  }
}

Subject plugin_subject(const std::string& file) {
  const std::filesystem::path path = std::filesystem::absolute(file).lexically_normal();
  const auto worker = std::make_shared<WorkerBench>(choose_worker(own_folder(), "host"));
  PluginFacts facts = worker->identify(path);
  OwnRecipe own;
  if (is_saved_operation(facts.op)) {
    own = saved_recipe(facts.files.emplace_back(path.parent_path() / facts.op));
  } else if (!facts.answer.empty()) {
    own = declared_recipe(
        [=](const std::string& question) { return worker->identify(path, question).answer; });
    if (own->name != normalised(facts.op, '-'))
      refuse("{} defines {}, but its kernel is for {}", printable(file), own->name,
             in_quotes(facts.op));
  }
  if (own) require_own_flags(*own->example);
  return {.name = facts.name,
          .address = path,
          .op = std::string(own ? own->name : recipe_of(facts.op).name),
          .replay_words = {"ulpwise", "run", "--plugin", path},
          .target = facts.target,
          .content = digest_of({facts.files.begin(), facts.files.end()}),
          .own = own};
}

// Of plug-ins that define operations of one name, the first speaks for all.
std::vector<OwnRecipe> own_recipes_of(const std::vector<Subject>& subjects) {
  std::vector<OwnRecipe> all;
  for (const Subject& subject : subjects) {
    const auto is_same = [&](const OwnRecipe& other) { return other->name == subject.op; };
    if (subject.own && std::ranges::none_of(all, is_same)) all.push_back(subject.own);
  }
  return all;
}

void add_subject(Subject subject, std::vector<Subject>& subjects) {
  if (std::ranges::count(subjects, subject.address, &Subject::address) == 0)
    subjects.push_back(std::move(subject));
}

Suite suite_in(const std::vector<std::string>& operands, std::string_view arch,
               const std::vector<OwnRecipe>& own) {
  const auto is_line = [](const std::string& text) { return text.find(' ') != std::string::npos; };
  const std::string joined_words =
      fmt::format("{}", fmt::join(operands, std::ranges::all_of(operands, is_line) ? "\n" : " "));
  std::error_code absent;
  if (!std::filesystem::exists(operands[0], absent) || operands.size() > 1) {
    if (std::optional<Suite> imported = import_suite(joined_words, "the command line", arch))
      return *imported;
  }
  for (const std::string& operand : operands) {
    if (operand.ends_with(".so"))
      refuse("{} is no suite; give each plug-in a --plugin of its own", printable(operand));
  }
  if (operands.size() > 1) refuse("give one suite; a suite can include others");
  return load_suite(operands[0], arch, own);
}

}  // namespace

Option kernel_option() {
  return {.name = "kernel",
          .help = "Kernels, between commas; see 'ulpwise list kernels'",
          .value_name = "NAME",
          .gathers = true};
}

std::vector<Option> target_options() {
  const std::string group = "Target";
  return {
      {"target", "host, cuda, hip, or auto for a GPU if there is one (auto)", "NAME", group},
      {"device", "Which GPU (0)", "NUMBER", group},
      {"wave_size", "On host: 32 or 64 (32)", "NUMBER", group},
      {"matrix_unit", "On host: hopper, cdna2, cdna3, rdna3 or rdna4 (hopper)", "NAME", group},
      {"order_seed", "On host: chooses the order of threads and workgroups (0)", "NUMBER", group},
      {"device_defect",
       "On host: flush-subnormals, truncating-conversion, poor-exp2 or swapped-lanes", "NAME",
       group},
      {"timeout", "Seconds after which a launch counts as a hang (60, and more for large cases)",
       "NUMBER", group}};
}

std::vector<Option> case_options() {
  std::vector<Option> options;
  add_keys(options, common_keys(), "Keys of any case");
  add_keys(options, setting_keys(), "Schedule");
  for (const Recipe& recipe : recipes())
    add_keys(options, recipe.keys, fmt::format("Keys of {}", recipe.name));
  options = joined({options, key_options()});
  for (Option& option : options) option.gathers = true;
  return options;
}

bool models_a_device(const Arguments& arguments) {
  return !arguments.among({{"wave_size"}, {"matrix_unit"}, {"order_seed"}, {"device_defect"}})
              .empty();
}

WorkerOptions worker_in(const Arguments& arguments, std::span<const Subject> subjects,
                        const Shard& shard) {
  const auto small = [&](std::string_view name, std::string_view fallback) {
    return static_cast<int>(
        std::clamp<std::int64_t>(parse_integer(arguments.text(name, fallback), name), -1, 1 << 20));
  };
  WorkerOptions options{
      .target = {.device = small("device", std::to_string(shard.local_rank.value_or(0))),
                 .wraps_device = !arguments.has("device"),
                 .wave_size = small("wave_size", "32"),
                 .matrix_unit = arguments.text("matrix_unit", "hopper"),
                 .order_seed = static_cast<std::uint64_t>(
                     parse_integer(arguments.text("order_seed", "0"), "order_seed"))}};
  if (arguments.has("timeout")) {
    options.timeout =
        std::chrono::duration<double>(parse_number(arguments.text("timeout"), "timeout"));
    if (!(options.timeout->count() > 0)) refuse("timeout must be above 0");
  }
  options.target.defect = arguments.text("device_defect");
  const bool models = models_a_device(arguments);
  std::string target = normalised(arguments.text("target", models ? "host" : "auto"));
  for (const Subject& subject : subjects) {
    if (subject.target.empty()) continue;
    if (target != "auto" && target != subject.target)
      refuse("{} runs on {}, not on {}", in_quotes(subject.name), in_quotes(subject.target),
             in_quotes(target));
    target = subject.target;
  }
  if (models && target != "host") refuse("the options of a modelled device need --target host");
  return choose_worker(own_folder(), target, options);
}

RunnerOptions runner_options_in(const Arguments& arguments, const WorkerOptions& worker) {
  RunnerOptions options = runner_options_in(arguments.options);
  options.replay_keys.merge(arguments.among(target_options()));
  options.replay_keys["target"] = worker.target_name;
  options.program = digest_of({"/proc/self/exe", worker.program});
  return options;
}

RunPlan plan_in(const Arguments& arguments) {
  const std::vector<std::string> files = arguments.all("plugin");
  std::vector<Subject> plugins(files.size());
  std::ranges::transform(files, plugins.begin(), plugin_subject);
  RunPlan plan;
  if (!arguments.operands.empty())
    plan.suite = suite_in(arguments.operands, contract_in(arguments.options).arch(),
                          own_recipes_of(plugins));
  const bool named = arguments.has("kernel") || arguments.has("plugin");
  for (const std::string& name :
       named ? split(arguments.text("kernel"), ", ") : plan.suite.kernels) {
    add_subject(Subject::builtin(name), plan.subjects);
  }
  for (std::size_t i = 0; i < files.size(); ++i) {
    Subject& subject = plugins[i];
    // Two builds of one kernel have one name.
    if (std::ranges::count(plan.subjects, subject.name, &Subject::name) > 0)
      subject.name += "+" + files[i];
    add_subject(std::move(subject), plan.subjects);
  }
  if (plan.subjects.empty())
    refuse("name a kernel with --kernel or --plugin; 'ulpwise list kernels' shows them");

  const std::string& op = plan.subjects[0].op;
  if (arguments.has("op") && normalised(arguments.text("op"), '-') != op)
    refuse("{} runs {}", plan.subjects[0].name, op);
  plan.names_its_op = arguments.has("op");
  if (arguments.has("over")) plan.suite.swept_key = normalised(arguments.text("over"));
  if (arguments.operands.empty()) {
    const OwnRecipe& own = plan.subjects[0].own;
    if (own) plan.suite.groups = variations_over(plan.suite.swept_key, own);
    if (plan.suite.groups.empty()) plan.suite.groups = {{.axes = {{"op", {op}}}, .own = own}};
  }
  if (arguments.has("expect")) plan.suite.expect(arguments.text("expect"));

  Axes overrides;
  for (const Option& key : joined({case_options(), arguments.own_keys})) {
    for (const std::string& text : arguments.all(key.name))
      std::ranges::move(values_in_flag(text, key.name), std::back_inserter(overrides[key.name]));
  }
  plan.choose_jobs(overrides, arguments.text("only"));
  plan.keep_case(arguments.text("case"));
  return plan;
}

}  // namespace ulpwise
