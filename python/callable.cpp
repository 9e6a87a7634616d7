// Suites and sweeps over a Python callable. It cannot be named to a worker, so it runs in process,
// on guarded host memory that the Python side moves to its device and back.
#include <fmt/ranges.h>

#include "cases/suites/suite_file.hpp"
#include "cases/suites/values.hpp"
#include "oracle/problem/vocabulary.hpp"
#include "python/exchange.hpp"
#include "reports/outcomes.hpp"
#include "sweeps/bench/local_bench.hpp"
#include "sweeps/judging_options.hpp"
#include "sweeps/runs/runs.hpp"

namespace ulpwise::python {
namespace {

class Callable final : public Kernel {
 public:
  Callable(nb::handle adapter, Promises promises)
      : adapter_(adapter), promises_(std::move(promises)) {}

  std::optional<std::string> declines(const Call& call) const override {
    return ask<std::optional<std::string>>("declines", call);
  }
  Promises promises(const Call& /*call*/) const override { return promises_; }

  void launch(const Call& call, void* /*workspace*/, void* /*stream*/) override {
    const auto [outcome, message] = ask<std::pair<std::string, std::string>>("launch", call);
    if (outcome == "declined") throw LateRefusal(message);
    if (outcome == "lost") throw NoDevice(message);
    if (outcome == "crashed") throw Crash({cause::aborted, message});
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
};

class PythonBench final : public LocalBench {
 public:
  PythonBench(Hooks hooks, DeviceInfo info)
      : LocalBench(open_target({}), std::move(hooks)), info_(std::move(info)) {}
  DeviceInfo info() override { return info_; }

 private:
  DeviceInfo info_;
};

// A callable that returns only its main output is still run on the cases that ask for more.
void drop_optional_outputs(Job& job) {
  if (!job.test_case.has("with")) return;
  std::vector<std::string> names = split(job.test_case.text("with"), "+");
  std::erase_if(names, [&](const std::string& name) {
    return entry_named(vocabulary_of(job.test_case.op()).tensors, name, "tensor").role ==
           Role::optional_output;
  });
  job.given["with"] = names.empty() ? "none" : fmt::format("{}", fmt::join(names, "+"));
  job.test_case = job.test_case.changed({{"with", job.given["with"]}});
}

RunPlan plan_of(const Keys& options, const Keys& keys) {
  const std::string name = option(options, "name"), op(vocabulary_of(option(options, "op")).name);
  RunPlan plan{.subjects = {{name,
                             "python:" + name,
                             op,
                             false,
                             {"python", "-m", "ulpwise.replay", option(options, "address")}}}};
  plan.suite = options.contains("suite") ? load_suite(options.at("suite"))
                                         : Suite{.groups = {{.axes = {{"op", {op}}}}}};
  if (options.contains("over")) plan.suite.swept_key = normalised(options.at("over"));
  Axes overrides;
  for (const auto& [key, text] : keys) overrides[normalised(key)] = values_in_flag(text, key);
  plan.choose_jobs(overrides, option(options, "only"));
  if (!parse_flag(option(options, "optional_outputs"), "optional_outputs")) {
    for (Job& job : plan.jobs) drop_optional_outputs(job);
  }
  plan.keep_case(option(options, "case"));
  return plan;
}

std::vector<std::string> case_names(const Keys& options, const Keys& keys) {
  const RunPlan plan = plan_of(options, keys);
  std::vector<std::string> names;
  for (const auto& [subject, job] : plan.tasks()) names.push_back(test_name(*job));
  return names;
}

using Entry = std::tuple<std::string, std::string, bool, std::string>;

// The exit status, the summary, and each record with its gated outcome, whether it is an alarm, and
// its account.
std::tuple<int, std::string, std::vector<Entry>> run_callable(nb::handle adapter,
                                                              const Keys& options, const Keys& keys,
                                                              const Keys& versions) {
  const nb::gil_scoped_release release;
  const RunPlan plan = plan_of(options, keys);
  const Promises promises{Contract(option(options, "own_contract")),
                          parse_flag(option(options, "deterministic"), "deterministic")};
  PythonBench bench(
      {.make_kernel =
           [&](const std::string&) { return std::make_unique<Callable>(adapter, promises); }},
      {.target = "python, in process",
       .name = option(options, "device"),
       .arch = option(options, "chip"),
       .versions = versions});
  Runner runner(bench, runner_options_in(options));
  LedgerOptions keeping{.resume = parse_flag(option(options, "resume", "false"), "resume"),
                        .shard = Shard::parse(option(options, "shard", "0/1"))};
  if (options.contains("out")) keeping.folder = options.at("out");
  Ledger ledger(keeping);
  const bool sweeps = parse_flag(option(options, "sweep", "false"), "sweep");
  if (sweeps && plan.suite.swept_key.empty()) refuse("name a sweep, or a key with over=");
  (sweeps ? run_sweep : run_suite)(plan, runner, ledger);

  std::vector<Entry> entries;
  for (const Record& record : ledger.records()) {
    entries.emplace_back(json_line(record), name_of(gated_outcome(record)), is_alarm(record),
                         describe(record));
  }
  return {OutcomeCounts(ledger.records()).exit_status(false), finish_run(plan, runner, ledger),
          entries};
}

}  // namespace

void bind_callables(nb::module_& module) {
  module.def("case_names", case_names);
  module.def("run", run_callable);
}

}  // namespace ulpwise::python
