// Kernels that misbehave in one way each, and what the runner says of them.
#include <gmock/gmock.h>
#include <unistd.h>
#include <ulpwise/suite.hpp>

#include "sweeps/bench/local_bench.hpp"
#include "sweeps/runs/runs.hpp"
#include "tests/support/benches.hpp"

namespace ulpwise {
namespace {

using testing::HasSubstr;
using Mischief = std::function<void(const Problem&)>;

// Writes the right answer, and then does something more.
class Meddler : public Kernel {
 public:
  explicit Meddler(Mischief mischief) : mischief_(std::move(mischief)) {}
  std::optional<std::string> declines(const Call& /*call*/) const override { return std::nullopt; }
  void launch(const Call& call, void* /*workspace*/, void* /*stream*/) override {
    const Problem right = reference(call.problem);
    for (const char* name : {"y", "o", "lse"}) {
      for (std::int64_t i = 0; right.has(name) && i < right.tensor(name).size(); ++i) {
        call.problem.tensor(name).set_code(i, right.tensor(name).code_at(i));
      }
    }
    mischief_(call.problem);
  }

 private:
  Mischief mischief_;
};

Findings findings_of(std::string_view keys, const Mischief& mischief) {
  LocalBench bench(open_target({}), {.make_kernel = [&](const std::string&) {
                     return std::make_unique<Meddler>(mischief);
                   }});
  return try_case(bench, "meddler", case_of(keys), {}).findings;
}

void expect_cause(const Findings& findings, Outcome outcome, const std::string& name,
                  const std::string& words) {
  EXPECT_EQ(findings.outcome(), outcome);
  ASSERT_FALSE(findings.causes.empty());
  EXPECT_EQ(findings.causes[0].name, name);
  EXPECT_THAT(findings.causes[0].evidence, HasSubstr(words));
}

void nudge(const Tensor& tensor) { tensor.set_code(0, tensor.code_at(0) ^ 1); }

TEST(Runner, PassesAKernelThatBehaves) {
  EXPECT_EQ(findings_of("op=softmax strides=padded", [](const Problem&) {}).outcome(),
            Outcome::pass);
}

TEST(Runner, SeesAWriteIntoPadding) {
  expect_cause(findings_of("op=softmax rows=2 cols=5 strides=padded",
                           [](const Problem& p) { p.tensor("y").data()[10] = {}; }),
               Outcome::fail, "out-of-bounds-write", "between elements");
}

TEST(Runner, SeesAChangedInput) {
  expect_cause(findings_of("op=softmax", [](const Problem& p) { nudge(p.tensor("x")); }),
               Outcome::fail, "input-changed", "'x'");
}

TEST(Runner, SeesBitsThatChangeBetweenLaunches) {
  int launches = 0;
  expect_cause(findings_of("op=softmax dtype=fp32",
                           [&](const Problem& p) {
                             if (++launches > 1) nudge(p.tensor("y"));
                           }),
               Outcome::fail, "not-repeatable", "plain repeat");
}

TEST(Runner, SeesBitsThatDependOnAnOptionalOutput) {
  expect_cause(findings_of("op=sdpa seq_q=4 with=lse",
                           [](const Problem& p) {
                             if (!p.has("lse")) nudge(p.tensor("o"));
                           }),
               Outcome::fail, "not-repeatable", "without the optional outputs");
}

// Does `first` in the first `launches` launches, and then throws.
Mischief then_throwing(const auto& error, int launches, const Mischief& first) {
  return [=, made = std::make_shared<int>(0)](const Problem& problem) {
    if (++*made > launches) throw error;
    first(problem);
  };
}

void spoil(const Problem& problem) { problem.tensor("y").set_code(0, 0); }

TEST(Runner, AFailureSurvivesWhateverStopsALaterLaunch) {
  for (const Mischief& mischief :
       {then_throwing(NoRoom("full"), 1, spoil), then_throwing(std::bad_alloc(), 1, spoil),
        then_throwing(LateRefusal("no"), 1, spoil)}) {
    const Findings findings = findings_of("op=softmax", mischief);
    EXPECT_EQ(findings.outcome(), Outcome::fail);
    EXPECT_EQ(findings.outputs.at(0).elements_off, 1);
  }
}

TEST(Runner, RelaunchesThatWereNotMadeAreNoPass) {
  const Mischief nothing = [](const Problem&) {};
  const Findings full = findings_of("op=softmax", then_throwing(NoRoom("full"), 1, nothing));
  EXPECT_EQ(full.outcome(), Outcome::inconclusive);
  const Findings refused = findings_of("op=softmax", then_throwing(LateRefusal("no"), 1, nothing));
  expect_cause(refused, Outcome::fail, "wrongly-declined", "declines others (no)");
  EXPECT_THAT(refused.gaps, testing::ElementsAre(HasSubstr("declined one (no)")));
}

TEST(Runner, ChangedBitsFailThoughTheLaunchesThatWouldExplainThemFindNoMemory) {
  int launches = 0;
  const Mischief drifting = [&](const Problem& p) {
    if (++launches > 1) nudge(p.tensor("y"));
  };
  expect_cause(findings_of("op=softmax dtype=fp32", then_throwing(NoRoom("full"), 3, drifting)),
               Outcome::fail, "not-repeatable", "another stream");
}

TEST(Runner, ALateRefusalKeepsWhatWasSeenBeforeIt) {
  expect_cause(findings_of("op=softmax",
                           [](const Problem& p) {
                             nudge(p.tensor("x"));
                             throw LateRefusal("no");
                           }),
               Outcome::fail, "input-changed", "'x'");
}

TEST(Runner, ReportsEachCrashAndGoesOnInANewWorker) {
  WorkerBench bench(worker_for("host"));
  const Case rows = case_of("op=softmax dtype=fp32 cols=64"),
             shared = case_of("op=gemm m=32 n=32 k=256 schedule=stream-k");
  for (const auto& [kernel, name, words] :
       {std::tuple{"softmax-tile+overrun", "memory-fault", "'y'"},
        {"softmax-tile+over-read", "memory-fault", "'x'"},
        {"softmax+wild-offset", "memory-fault", "outside every buffer"},
        {"softmax-tile+abort", "abort", "trapped"},
        {"gemm+flag-never-set", "hang", "for a flag"}}) {
    expect_cause(try_case(bench, kernel, kernel[0] == 'g' ? shared : rows, {}).findings,
                 Outcome::crashed, name, words);
    EXPECT_EQ(try_case(bench, "softmax", rows, {}).findings.outcome(), Outcome::pass);
  }
}

TEST(Runner, EndsALaunchThatOutlastsTheTimeout) {
  WorkerOptions options = worker_for("host");
  options.timeout = std::chrono::milliseconds(50);
  WorkerBench bench(options);
  expect_cause(try_case(bench, "gemm", case_of("op=gemm m=1024 n=1024 k=1024"), {}).findings,
               Outcome::crashed, "hang", "had not finished after");
}

TEST(Runner, NamesUnwrittenElementsStaleStateAndHistory) {
  WorkerBench bench(worker_for("host"));
  const auto tried = [&](const char* kernel, std::string_view keys) {
    return try_case(bench, kernel, case_of(keys), {}).findings;
  };
  expect_cause(tried("gemm+wrapped-row", "op=gemm m=70 n=8 k=16"), Outcome::fail, "never-written",
               "48 of 560");
  expect_cause(tried("gemm+stale-flags", "op=gemm m=64 n=32 k=1024 schedule=stream-k workgroups=6"),
               Outcome::fail, "stale-workspace", "other data");
  expect_cause(tried("softmax+stale-type", "op=softmax dtype=fp32 after=dtype=fp16"), Outcome::fail,
               "depends-on-history", "passes alone");
}

// Stops answering for good at its second case.
class DyingBench : public LocalBench {
 public:
  DyingBench() : LocalBench(open_target({})) {}
  void load(const std::string& kernel) override {
    if (++loads_ > 1) throw NoDevice("it fell off the bus");
    LocalBench::load(kernel);
  }

 private:
  int loads_ = 0;
};

TEST(Runner, ADeadDeviceEndsTheRunWithTheRestMarkedAsNotRun) {
  DyingBench bench;
  Runner runner(bench, {});
  Ledger ledger({});
  const Suite suite = parse_suite("cases: [{op: softmax, seed: 0..3}]", "test");
  run_suite({suite, jobs_of(suite), {Subject::builtin("softmax")}}, runner, ledger);
  std::vector<Outcome> outcomes;
  for (const Record& record : ledger.records()) outcomes.push_back(record.findings.outcome());
  EXPECT_THAT(outcomes, testing::ElementsAre(Outcome::pass, Outcome::crashed, Outcome::inconclusive,
                                             Outcome::inconclusive));
  EXPECT_THAT(ledger.records().back().findings.reason(), HasSubstr("not run"));
}

TEST(Runner, ADeadDeviceEndsASweepWithWhatItHas) {
  DyingBench bench;
  Runner runner(bench, {});
  Ledger ledger({});
  const Suite suite = parse_suite("{over: cols, cases: [{op: softmax, cols: 5..7}]}", "test");
  run_sweep({suite, jobs_of(suite), {Subject::builtin("softmax+dropped-tail")}}, runner, ledger);
  std::vector<Outcome> outcomes;
  for (const Record& record : ledger.records()) outcomes.push_back(record.findings.outcome());
  EXPECT_THAT(outcomes, testing::UnorderedElementsAre(Outcome::fail, Outcome::crashed));
}

// It takes only rows of so many entries or more.
class Choosy : public Meddler {
 public:
  explicit Choosy(std::int64_t fewest) : Meddler([](const Problem&) {}), fewest_(fewest) {}

  std::optional<std::string> declines(const Call& call) const override {
    if (call.problem.tensor("x").shape().back() < fewest_) return "too short";
    return Meddler::declines(call);
  }

 private:
  std::int64_t fewest_;
};

TEST(GoogleTest, ACaseIsSkippedOnlyIfTheKernelIsJudgedOnAnother) {
  using Status = CaseResult::Status;
  const auto statuses = [](std::int64_t fewest, const SuiteOptions& options) {
    std::set<Status> all;
    for (const SuiteCase& each : SuiteCase::all_of("smoke", "softmax", "Choosy"))
      all.insert(each.run([&] { return std::make_unique<Choosy>(fewest); }, options).status);
    return all;
  };
  EXPECT_EQ(statuses(1 << 20, {}), std::set{Status::failed});
  EXPECT_EQ(statuses(100, {}), (std::set{Status::passed, Status::skipped}));
  EXPECT_EQ(statuses(100, {.strict = true}), (std::set{Status::passed, Status::failed}));
  EXPECT_THAT(SuiteCase::all_of("smoke", "softmax", "Choosy").front().name(), HasSubstr("_dtype_"));
}

TEST(GoogleTest, AGivenToleranceCountsAndAnIdleKeyIsNoPass) {
  const auto matrix = [](double value) { return Tensor::of(Type::fp16, {1, 1}, {&value, 1}); };
  const double third = matrix(1.0 / 3).at(0);
  Problem product("gemm",
                  {{"a", matrix(third)}, {"b", matrix(third)}, {"d", matrix(third * third)}});
  const Verdict exacting = check(product, {}, {.tolerance = Tolerance{}});
  EXPECT_TRUE(assess(product, check(product)).is_green);
  EXPECT_FALSE(assess(product, exacting).is_green);
  EXPECT_TRUE(assess(product, exacting, Gate::budget).is_green);
  EXPECT_THROW(assess(product, check(product), Gate::tolerance), BadInput);
  product.set("clamp_max", "0");
  EXPECT_FALSE(assess(product, check(product)).is_green);
}

TEST(Targets, AGpuThatIsGoneIsNotReplacedByTheCpu) {
  const std::filesystem::path folder = testing::TempDir() + "lost-gpu-" + std::to_string(getpid());
  create_directories(folder);
  create_symlink(worker_for("host").program, folder / "ulpwise-worker-host");
  std::filesystem::create_symlink("/bin/false", folder / "ulpwise-worker-cuda");
  const auto target = [&](std::string_view name) {
    return choose_worker(folder, name, {}, folder).target_name;
  };
  unsetenv("ULPWISE_ALLOW_NO_GPU");
  unsetenv("CUDA_VISIBLE_DEVICES");
  EXPECT_EQ(target("auto"), "host");
  create_directory(folder / "nvidiactl");
  EXPECT_THROW(target("auto"), BadInput);
  EXPECT_EQ(target("host"), "host");
  setenv("ULPWISE_ALLOW_NO_GPU", "1", 1);
  EXPECT_EQ(target("auto"), "host");
  unsetenv("ULPWISE_ALLOW_NO_GPU");
  remove_all(folder);
}

TEST(Shards, SplitByCostAndCoverEachPieceOnce) {
  const std::vector<double> costs{9, 1, 1, 1, 4, 4, 1, 3, 3};
  std::vector<int> owners(costs.size());
  for (std::int64_t index = 0; index < 3; ++index) {
    const std::vector<bool> mine = Shard{index, 3}.share_of(costs);
    double load = 0;
    for (std::size_t i = 0; i < costs.size(); ++i) {
      owners[i] += mine[i] ? 1 : 0;
      load += mine[i] ? costs[i] : 0;
    }
    EXPECT_EQ(load, 9);
  }
  EXPECT_THAT(owners, testing::Each(1));
}

}  // namespace
}  // namespace ulpwise
