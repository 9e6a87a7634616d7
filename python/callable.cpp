// Suites and sweeps over a Python callable. It cannot be named to a worker, so it runs in process,
// on guarded host memory that the Python side moves to its device and back.
#include <fmt/ranges.h>

#include "cases/suites/suite_file.hpp"
#include "cases/suites/values.hpp"
#include "oracle/catalogue.hpp"
#include "oracle/judge/keep_masks.hpp"
#include "oracle/problem/vocabulary.hpp"
#include "python/watching.hpp"
#include "sweeps/bench/local_bench.hpp"
#include "sweeps/judging_options.hpp"
#include "sweeps/runs/case_tests.hpp"

namespace ulpwise::python {
namespace {

// What one launch returned besides the outputs that it was asked for.
struct Extras {
  Tensors outputs;
  std::vector<std::string> omissions;

  void add(const Problem& problem, const std::string& name, const Memory& memory) {
    try {
      const Tensor tensor = tensor_in(memory).clone();
      // One that does not fit the problem must not keep the others from being judged.
      make_operation(resolve(Problem(problem).set(name, tensor)), {.budgets = false});
      outputs.emplace(name, tensor);
    } catch (const BadInput& error) {
      omissions.push_back(fmt::format("the returned '{}' was not judged: {}", name, error.what()));
    }
  }
};

class Callable final : public Kernel {
 public:
  Callable(nb::handle adapter, Promises promises, std::vector<Extras>& extras)
      : adapter_(adapter), promises_(std::move(promises)), extras_(extras) {}

  std::optional<std::string> declines(const Call& call) const override {
    return ask<std::optional<std::string>>("declines", call);
  }
  Promises promises(const Call& /*call*/) const override { return promises_; }

  void launch(const Call& call, void* /*workspace*/, void* /*stream*/) override {
    using Answer = std::tuple<std::string, std::string, Memories, std::vector<std::string>>;
    const auto [outcome, message, returned, omissions] = ask<Answer>("launch", call);
    if (outcome == "no room") throw NoRoom(message);
    if (outcome == "declined") throw LateRefusal(message);
    if (outcome == "lost") throw NoDevice(message);
    if (outcome == "crashed") throw Crash({cause::aborted, message});
    Extras& extras = extras_.emplace_back(Extras{.omissions = omissions});
    for (const auto& [name, memory] : returned) extras.add(call.problem, name, memory);
  }

 private:
  template <typename Answer>
  Answer ask(const char* method, const Call& call) const {
    Memories memories;
    for (const auto& [name, tensor] : call.problem.tensors())
      memories.emplace(name, memory_of(tensor));
    const nb::gil_scoped_acquire acquire;
    return nb::cast<Answer>(adapter_.attr(method)(memories, output_names(call.problem),
                                                  call.problem.keys(), call.settings));
  }

  nb::handle adapter_;
  Promises promises_;
  std::vector<Extras>& extras_;
};

class PythonBench final : public LocalBench {
 public:
  PythonBench(nb::handle adapter, const Promises& promises, DeviceInfo info)
      : LocalBench(open_target({}), {.make_kernel =
                                         [this, adapter, promises](const std::string&) {
                                           return std::make_unique<Callable>(adapter, promises,
                                                                             extras_);
                                         }}),
        info_(std::move(info)) {}

  DeviceInfo info() override { return info_; }
  bool refuses_late() const override { return true; }

  RoundResult run(const Round& round) override {
    extras_.clear();
    RoundResult result = LocalBench::run(round);
    result.outputs.merge(extras_.back().outputs);
    result.omissions = extras_.back().omissions;
    return result;
  }

 private:
  DeviceInfo info_;
  std::vector<Extras> extras_;  // Of each launch of a round.
};

// A callable that cannot be asked for optional outputs is still run on the cases that want them,
// and those that it returns of its own accord are judged.
std::set<std::string> drop_optional_outputs(Job& job) {
  if (!job.test_case.has("with")) return {};
  const std::vector<std::string> wanted = split(job.test_case.text("with"), "+");
  std::vector<std::string> names = wanted;
  std::erase_if(names, [&](const std::string& name) {
    return entry_named(vocabulary_of(job.test_case.op()).tensors, name, "tensor").role ==
           Role::optional_output;
  });
  job.given["with"] = names.empty() ? "none" : fmt::format("{}", fmt::join(names, "+"));
  job.test_case = job.test_case.changed({{"with", job.given["with"]}});
  std::set<std::string> dropped;
  for (const std::string& name : wanted) {
    if (!job.test_case.includes(name)) dropped.insert(name);
  }
  return dropped;
}

void drop_optional_outputs(RunPlan& plan) {
  // Two cases may become one, which must not lose the stricter tolerance.
  std::map<Keys, std::optional<Tolerance>> first_tolerances;
  for (Job& job : plan.jobs) {
    if (!plan.subjects[0].takes(job)) continue;
    const std::set<std::string> dropped = drop_optional_outputs(job);
    const auto first = first_tolerances.emplace(job.identity(), job.terms.tolerance).first;
    if (!implies(first->second, job.terms.tolerance)) job.tolerance_sets_apart = true;
    for (const std::string& name : dropped)
      plan.subjects[0].unasked_outputs[id_of(job)][name] |= job.names("with");
  }
}

RunPlan plan_of(nb::handle adapter, const Keys& options, const Keys& keys) {
  const bool is_traced = options.contains("reference");
  const std::string name = option(options, "name"),
                    op = is_traced ? "formula" : vocabulary_of(option(options, "op")).name;
  RunPlan plan{.subjects = {{.name = name,
                             .address = "python:" + name,
                             .op = op,
                             .content = option(options, "content")}}};
  plan.suite = options.contains("suite")
                   ? load_suite(options.at("suite"), contract_in(options).arch())
                   : Suite{.groups = {{.axes = {{"op", {op}}}}}};
  if (options.contains("over")) plan.suite.swept_key = normalised(options.at("over"));
  if (is_traced) plan_against_reference(adapter, options, plan);
  if (options.contains("expect")) plan.suite.expect(options.at("expect"));
  Axes overrides;
  for (const auto& [key, text] : keys) {
    // Keys whose values hold commas come with a line for each.
    overrides[normalised(key)] =
        text.find('\n') == std::string::npos ? values_in_flag(text, key) : split(text, "\n");
  }
  plan.names_its_op = options.contains("names_its_op");
  plan.choose_jobs(overrides, option(options, "only"));
  if (!parse_flag(option(options, "optional_outputs", "true"), "optional_outputs"))
    drop_optional_outputs(plan);
  // A sweep's curves go by their groups' names.
  if (is_traced && !parse_flag(option(options, "sweep", "false"), "sweep")) {
    const nb::gil_scoped_acquire acquire;
    for (Job& job : plan.jobs)
      job.terms.name = nb::cast<std::string>(adapter.attr("name_of")(job.test_case.keys()));
  }
  plan.keep_case(option(options, "case"));
  return plan;
}

// A suite that is expanded once, and run a case at a time.
class Expansion {
 public:
  Expansion(nb::handle adapter, const Keys& options, const Keys& keys)
      : tests(plan_of(adapter, options, keys)), keeping(ledger_options_in(options)) {
    tests.plan().require_tolerance(runner_options_in(options));
  }

  // Each case's short name and its test's name.
  std::vector<std::pair<std::string, std::string>> names() const {
    std::vector<std::pair<std::string, std::string>> all;
    const bool is_traced = tests.plan().subjects[0].examine != nullptr;
    for (const Job* job : tests.jobs())
      all.emplace_back(short_name(*job), is_traced ? job->terms.name : test_name(*job));
    return all;
  }

  CaseTests tests;
  LedgerOptions keeping;
};

Outcomes run_callable(nb::handle adapter, const Keys& options, const Keys& keys,
                      const Keys& versions, Expansion* expansion, std::size_t index) {
  const nb::gil_scoped_release release;
  const Watcher watcher([](std::int64_t, std::int64_t) { run_signal_handlers(); });
  const Promises promises{Contract(option(options, "own_contract")),
                          parse_flag(option(options, "deterministic", "false"), "deterministic")};
  PythonBench bench(adapter, promises,
                    {.target = "python, in process",
                     .name = option(options, "device"),
                     .arch = option(options, "chip"),
                     .versions = versions});
  RunnerOptions running = runner_options_in(options);
  running.program = digest_of({option(options, "program")});
  if (options.contains("asked")) running.replay_keys["asked"] = options.at("asked");
  Runner runner(bench, running);
  const std::vector<std::string> replay_words = split(option(options, "replay"), "\n");
  if (expansion != nullptr) {
    CaseTests& tests = expansion->tests;
    tests.replay_with(replay_words);
    Ledger ledger(expansion->keeping);
    tests.run(*tests.jobs().at(index), runner, ledger);
    return outcomes_of(ledger, summary_of(tests.plan(), runner, ledger));
  }

  RunPlan plan = plan_of(adapter, options, keys);
  plan.subjects[0].replay_words = replay_words;
  LedgerOptions keeping = ledger_options_in(options);
  Progress progress;
  keeping.watch = [&](const Record&, std::int64_t done, std::int64_t planned) {
    progress.show(done, planned);
  };
  Ledger ledger(keeping);
  const bool sweeps = parse_flag(option(options, "sweep", "false"), "sweep");
  if (sweeps && plan.suite.swept_key.empty()) refuse("name a sweep, or a key with over=");
  (sweeps ? run_sweep : run_suite)(plan, runner, ledger);
  return outcomes_of(ledger, summary_of(plan, runner, ledger));
}

}  // namespace

void bind_callables(nb::module_& module) {
  nb::class_<Expansion>(module, "Expansion")
      .def(nb::init<nb::handle, const Keys&, const Keys&>(), nb::keep_alive<1, 2>())
      .def("names", &Expansion::names);
  module.def("run", run_callable, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
             nb::arg());
  module.def("judge_keep_masks", [](const Memory& keep, const Memory& keep_later,
                                    const Memory& visible, double dropout) {
    const MaskFindings found =
        judge_keep_masks(tensor_in(keep), tensor_in(keep_later), tensor_in(visible), dropout);
    return std::tuple(found.share_kept, found.faults, found.notes);
  });
}

}  // namespace ulpwise::python
