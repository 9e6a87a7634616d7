// Suites and sweeps over a Python callable. It cannot be named to a worker, so it runs in process,
// on guarded host memory that the Python side moves to its device and back.
#include <fmt/ranges.h>

#include "cases/suites/suite_file.hpp"
#include "cases/suites/values.hpp"
#include "oracle/catalogue.hpp"
#include "oracle/problem/vocabulary.hpp"
#include "python/watching.hpp"
#include "reports/outcomes.hpp"
#include "sweeps/bench/local_bench.hpp"
#include "sweeps/judging_options.hpp"
#include "sweeps/runs/runs.hpp"

namespace ulpwise::python {
namespace {

// What one launch returned besides the outputs that it was asked for.
struct Extras {
  Tensors outputs;
  std::vector<std::string> gaps;

  void add(const Problem& problem, const std::string& name, const Memory& memory) {
    try {
      const Tensor tensor = tensor_in(memory).clone();
      // One that does not fit the problem must not keep the others from being judged.
      make_operation(resolve(Problem(problem).set(name, tensor)), {.budgets = false});
      outputs.emplace(name, tensor);
    } catch (const BadInput& error) {
      gaps.push_back(fmt::format("the returned '{}' was not judged: {}", name, error.what()));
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
    const auto [outcome, message, returned, gaps] = ask<Answer>("launch", call);
    if (outcome == "no room") throw NoRoom(message);
    if (outcome == "declined") throw LateRefusal(message);
    if (outcome == "lost") throw NoDevice(message);
    if (outcome == "crashed") throw Crash({cause::aborted, message});
    Extras& extras = extras_.emplace_back(Extras{.gaps = gaps});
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

  RoundResult run(const Round& round) override {
    extras_.clear();
    RoundResult result = LocalBench::run(round);
    for (std::size_t i = 0; i < extras_.size(); ++i) result.outputs[i].merge(extras_[i].outputs);
    result.gaps = extras_.back().gaps;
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
    std::set<std::string> dropped = drop_optional_outputs(job);
    const auto first = first_tolerances.emplace(job.identity(), job.terms.tolerance).first;
    if (!implies(first->second, job.terms.tolerance)) job.tolerance_sets_apart = true;
    plan.subjects[0].unasked_outputs[stable_id(job.identity())].merge(dropped);
  }
}

RunPlan plan_of(const Keys& options, const Keys& keys) {
  const std::string name = option(options, "name"), op(vocabulary_of(option(options, "op")).name);
  RunPlan plan{.subjects = {{.name = name, .address = "python:" + name, .op = op}}};
  plan.suite = options.contains("suite")
                   ? load_suite(options.at("suite"), contract_in(options).arch())
                   : Suite{.groups = {{.axes = {{"op", {op}}}}}};
  if (options.contains("over")) plan.suite.swept_key = normalised(options.at("over"));
  for (Group& group : plan.suite.groups) {
    if (options.contains("expect")) group.terms.expect = expect_named(options.at("expect"));
  }
  Axes overrides;
  for (const auto& [key, text] : keys) {
    // Keys whose values hold commas come with a line for each.
    overrides[normalised(key)] =
        text.find('\n') == std::string::npos ? values_in_flag(text, key) : split(text, "\n");
  }
  plan.choose_jobs(overrides, option(options, "only"));
  if (!parse_flag(option(options, "optional_outputs"), "optional_outputs"))
    drop_optional_outputs(plan);
  plan.keep_case(option(options, "case"));
  return plan;
}

// A suite that is expanded once, and run a case at a time.
class Expansion {
 public:
  Expansion(const Keys& options, const Keys& keys) : bare_(plan_of(options, keys)) {
    bare_.require_tolerance(runner_options_in(options));
    for (const auto& [subject, job] : bare_.tasks()) jobs_.push_back(*job);
    // That has been required of them all together.
    bare_.left_out_a_tolerance = true;
    bare_.jobs.clear();
    unasked_outputs_.swap(bare_.subjects[0].unasked_outputs);
  }

  // Each case's name, its group, and the keys that make it.
  std::vector<std::tuple<std::string, std::string, Keys>> cases() const {
    std::vector<std::tuple<std::string, std::string, Keys>> all;
    all.reserve(jobs_.size());
    for (const Job& job : jobs_) all.emplace_back(test_name(job), job.terms.name, job.identity());
    return all;
  }

  RunPlan plan_for(std::size_t index) const {
    RunPlan plan = bare_;
    plan.jobs = {jobs_.at(index)};
    if (const auto unasked = unasked_outputs_.find(stable_id(plan.jobs[0].identity()));
        unasked != unasked_outputs_.end())
      plan.subjects[0].unasked_outputs.insert(*unasked);
    return plan;
  }

 private:
  RunPlan bare_;
  std::vector<Job> jobs_;
  decltype(Subject::unasked_outputs) unasked_outputs_;
};

using Entry = std::tuple<std::string, std::string, bool, std::string>;

// The exit status, the summary, and each record with its gated outcome, whether it is an alarm, and
// its account.
std::tuple<int, std::string, std::vector<Entry>> run_callable(nb::handle adapter,
                                                              const Keys& options, const Keys& keys,
                                                              const Keys& versions,
                                                              const Expansion* expansion,
                                                              std::size_t index) {
  const nb::gil_scoped_release release;
  const Watcher watcher([](std::int64_t, std::int64_t) { run_signal_handlers(); });
  RunPlan plan = expansion != nullptr ? expansion->plan_for(index) : plan_of(options, keys);
  plan.subjects[0].content = option(options, "content");
  plan.subjects[0].replay_words = split(option(options, "replay"), "\n");
  const Promises promises{Contract(option(options, "own_contract")),
                          parse_flag(option(options, "deterministic"), "deterministic")};
  PythonBench bench(adapter, promises,
                    {.target = "python, in process",
                     .name = option(options, "device"),
                     .arch = option(options, "chip"),
                     .versions = versions});
  RunnerOptions running = runner_options_in(options);
  running.program = digest_of({option(options, "program")});
  Runner runner(bench, running);
  LedgerOptions keeping{.resume = parse_flag(option(options, "resume", "false"), "resume"),
                        .shard = Shard::parse(option(options, "shard", "0/1")),
                        .one_of_many = options.contains("one_of_many"),
                        .inputs = {option(options, "suite"), option(options, "profile")}};
  if (options.contains("out")) keeping.folder = options.at("out");
  Progress progress;
  keeping.watch = [&](const Record&, std::int64_t done, std::int64_t planned) {
    progress.show(done, planned);
  };
  Ledger ledger(keeping);
  const bool sweeps = parse_flag(option(options, "sweep", "false"), "sweep");
  const bool strict = parse_flag(option(options, "strict", "false"), "strict");
  if (sweeps && plan.suite.swept_key.empty()) refuse("name a sweep, or a key with over=");
  (sweeps ? run_sweep : run_suite)(plan, runner, ledger);

  std::vector<Entry> entries;
  for (const Record& record : ledger.records()) {
    entries.emplace_back(json_line(record), name_of(gated_outcome(record)), is_alarm(record),
                         describe(record));
  }
  return {exit_status_of(ledger, strict), finish_run(plan, runner, ledger), entries};
}

}  // namespace

void bind_callables(nb::module_& module) {
  nb::class_<Expansion>(module, "Expansion")
      .def(nb::init<const Keys&, const Keys&>())
      .def("cases", &Expansion::cases);
  module.def("run", run_callable, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
             nb::arg());
}

}  // namespace ulpwise::python
