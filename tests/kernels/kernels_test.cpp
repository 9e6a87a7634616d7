#include <gtest/gtest.h>

#include "kernels/catalogue.hpp"
#include "oracle/judge/judge.hpp"
#include "reports/outcomes.hpp"
#include "sweeps/runner/outputs.hpp"
#include "sweeps/runs/runs.hpp"
#include "tests/support/benches.hpp"

namespace ulpwise {
namespace {

class HostModel : public testing::TestWithParam<std::tuple<int, std::string>> {};

TEST_P(HostModel, EverySoundKernelPassesTheSmokeSuite) {
  const auto& [lanes, unit] = GetParam();
  WorkerBench bench(worker_for(
      "host", {.wave_size = lanes, .matrix_unit = unit, .order_seed = unit.size() + lanes}));
  Runner runner(bench, {});
  const std::vector<Job> jobs = jobs_of(load_suite("smoke"));
  for (const KernelEntry& entry : kernel_catalogue()) {
    if (entry.is_fault() || entry.is_vendor) continue;
    if (entry.op != "sdpa" && entry.op != "gemm" && unit != "hopper")
      continue;  // They use no unit.
    const Subject subject = Subject::builtin(entry.name);
    OutcomeCounts counts;
    for (const Job& job : jobs) {
      if (!subject.takes(job)) continue;
      const Record record = runner.run(subject, job);
      EXPECT_FALSE(is_alarm(record)) << describe(record);
      counts.add(record);
    }
    EXPECT_GE(counts.count(Outcome::pass), entry.op == "sdpa" || entry.op == "gemm" ? 20 : 12)
        << entry.name;
  }
}

INSTANTIATE_TEST_SUITE_P(Kernels, HostModel,
                         testing::ValuesIn(std::vector<std::tuple<int, std::string>>{
                             {32, "hopper"},
                             {64, "hopper"},
                             {64, "cdna2"},
                             {64, "cdna3"},
                             {32, "rdna3"},
                             {32, "rdna4"}}),
                         [](const auto& info) {
                           return std::get<1>(info.param) + "_" +
                                  std::to_string(std::get<0>(info.param));
                         });

Tensors outputs_on(Bench& bench, const std::string& kernel, const Case& test_case) {
  return outputs_of(
      try_case(bench, kernel, test_case, {.scrutiny = Scrutiny::outputs_only}).problem.value());
}

TEST(HostModel, ModelsDifferInTheirLastBitsAndLaneLayoutsDoNot) {
  const Case sums = case_of("op=gemm dtype=fp16 types=d:fp32 m=32 n=32 k=512");
  std::map<std::string, Tensors> by_unit;
  for (const char* unit : {"hopper", "cdna2", "cdna3", "rdna3", "rdna4"}) {
    WorkerBench narrow(worker_for("host", {.matrix_unit = unit})),
        wide(worker_for("host", {.wave_size = 64, .matrix_unit = unit}));
    const Tensors outputs = outputs_on(narrow, "gemm", sums);
    EXPECT_EQ(difference(outputs, outputs_on(wide, "gemm", sums)), std::nullopt);
    for (const auto& [other, theirs] : by_unit)
      EXPECT_NE(difference(outputs, theirs), std::nullopt) << unit << other;
    by_unit[unit] = outputs;
  }
}

TEST(HostModel, Cdna2FlushesWhichTheDefaultContractRejects) {
  WorkerBench bench(worker_for("host", {.matrix_unit = "cdna2"}));
  const Trial trial = try_case(bench, "gemm", case_of("op=gemm dtype=fp16 inputs=subnormal"), {});
  EXPECT_FALSE(went_wrong(trial.findings.outcome()));
  EXPECT_EQ(check(trial.problem.value()).outcome(), Outcome::fail);
}

TEST(HostModel, Rdna3ErrsOnIntegersAndFlushesBf16WhichOnlyItsChipsAdmit) {
  WorkerBench bench(worker_for("host", {.matrix_unit = "rdna3"}));
  for (const char* keys : {"op=gemm dtype=fp16 types=d:fp32 inputs=integers",
                           "op=gemm dtype=bf16 types=d:fp32 inputs=a:subnormal+b:2^100"}) {
    const Trial trial = try_case(bench, "gemm", case_of(keys), {});
    EXPECT_FALSE(went_wrong(trial.findings.outcome())) << keys;
    EXPECT_NE(check(trial.problem.value(), Contract("", "gfx1151")).outcome(), Outcome::fail);
    EXPECT_EQ(check(trial.problem.value(), Contract("", "gfx1201")).outcome(), Outcome::fail);
  }
  const Trial whole = try_case(bench, "gemm", case_of("op=gemm dtype=int8 k=700"), {});
  EXPECT_EQ(whole.findings.outcome(), Outcome::pass);
  EXPECT_EQ(whole.findings.budget_used, 0);
  // One product that is off by 1 still shows.
  Problem sums =
      try_case(bench, "gemm", case_of("op=gemm types=d:fp32 inputs=integers"), {}).problem.value();
  EXPECT_EQ(check(sums, Contract("", "gfx1100")).outcome(), Outcome::pass);
  sums.tensor("d").set(5, sums.tensor("d").at(5) + 1);
  EXPECT_EQ(check(sums, Contract("", "gfx1100")).outcome(), Outcome::fail);
}

TEST(HostModel, HopperEqualsARealHopperBitForBit) {
  const WorkerOptions real = worker_for("auto");
  WorkerBench gpu(real), host(worker_for("host"));
  if (gpu.info().target != "cuda" || gpu.info().arch != "sm_90") GTEST_SKIP() << "no Hopper GPU";
  const Suite suite = parse_suite(R"(
cases:
  - {op: gemm, dtype: [fp16, bf16], types: "d:fp32", m: 70, n: 66, k: 1030, workgroups: 11, schedule: [data-parallel, stream-k],
     reduction: [linear, tree], inputs: [normal, positive, heavy-tailed, sin-cos, subnormal, cancelling]}
  - {op: gemm, dtype: fp16, types: "d:fp32", inputs: "a:codes+b:codes"}
  - {op: gemm, dtype: bf16, types: "d:fp32", magnitude: [2^-68, 2^-62, 2^60]})",
                                  "test");
  for (const Job& job : jobs_of(suite)) {
    EXPECT_EQ(
        difference(outputs_on(gpu, "gemm", job.test_case), outputs_on(host, "gemm", job.test_case)),
        std::nullopt)
        << keys_text(job.identity());
  }
}

TEST(Catalogue, EveryKernelHasCasesInTheGroupsChosenForIt) {
  const Suite features = load_suite("features");
  for (const KernelEntry& entry : kernel_catalogue()) {
    if (entry.is_fault() || entry.is_vendor) continue;
    RunPlan plan{.suite = {.groups = features.groups}, .subjects = {Subject::builtin(entry.name)}};
    plan.choose_jobs({}, "feature-lengths");
    EXPECT_FALSE(plan.tasks().empty()) << entry.name;
  }
}

// The scorecard shows that `standard` catches every fault. These need inputs made for them, and are
// caught in 16 bits too.
TEST(Standard, HasTheInputsThatSubtleFaultsNeed) {
  WorkerBench bench(worker_for("host"));
  Runner runner(bench, {});
  const std::vector<Job> jobs = jobs_of(load_suite("standard"));
  for (const auto& [fault, group] :
       std::map<std::string, std::string>{{"rms-norm+eps-outside-root", "tiny-variances"},
                                          {"layer-norm+eps-outside-root", "tiny-variances"},
                                          {"layer-norm+one-pass-variance", "large-means"},
                                          {"layer-norm+padding-in-variance", "large-means"},
                                          {"rope+16-bit-frequencies", "far-positions"},
                                          {"rope+narrow-positions", "far-positions"},
                                          {"cross-entropy+dropped-tail", "vocabularies"},
                                          {"cross-entropy+narrow-label", "vocabularies"},
                                          {"gemm+transposed-scale-grid", "scale-grids"},
                                          {"gemm+narrowed-before-global-scale", "scale-grids"},
                                          {"gemm+dequantised-operands", "weights-only"},
                                          {"gemm+zero-point-missing", "weights-only"},
                                          {"gemm+zero-point-off-by-one", "weights-only"},
                                          {"gemm+nibbles-swapped", "weights-only"},
                                          {"gemm+int4-as-unsigned", "weights-only"},
                                          {"gemm+unrounded-output-scale", "quantised-outputs"},
                                          {"gemm+empty-group-shifts", "groups"},
                                          {"gemm+leak-across-groups", "groups"},
                                          {"attention-decode+swapped-token-scales", "token-scales"},
                                          {"moe+routing-weight-twice", "moe"}}) {
    const Subject faulty = Subject::builtin(fault);
    const auto exposes = [&, &group = group](const Job& job) {
      return job.terms.name == group && faulty.takes(job) &&
             job.test_case.text("dtype") != "fp32" &&
             runner.attempt(faulty, job).findings.outcome() == Outcome::fail;
    };
    EXPECT_TRUE(std::any_of(jobs.begin(), jobs.end(), exposes)) << fault;
  }
}

TEST(AttentionBackward, SubtleFaultsFailAndTheirClausesAdmitThem) {
  WorkerBench bench(worker_for("host"));
  const auto outcome = [&](const std::string& kernel, const std::string& keys, const char* clause) {
    const Case test_case =
        case_of("op=sdpa-backward dtype=bf16 heads=1 head_dim=32 seq_q=64 " + keys);
    const TrialOptions options{.contract = Contract(clause),
                               .scrutiny = Scrutiny::one_launch,
                               .check = {.diagnose = false}};
    return try_case(bench, "attention-backward" + kernel, test_case, options).findings.outcome();
  };
  for (const auto& [fault, keys, clause] : std::vector<std::array<const char*, 3>>{
           {"+prescaled-k", "scale=1 with=o+lse", nullptr},
           {"+16-bit-lse", "offset=30 with=o+lse", nullptr},
           {"+16-bit-delta", "inputs=aligned with=o+lse", nullptr},
           {"+16-bit-dp", "inputs=aligned with=o+lse", nullptr},
           {"+overflowing-padding", "offset=-100 seq_kv=80", nullptr},
           {"+truncated-ds", "seq_kv=96 inputs=heavy-tailed with=o+lse", "truncated-probabilities"},
           {"+truncated-p", "seq_kv=96 with=o+lse", "truncated-probabilities"},
           {"+truncated-output", "seq_kv=96", "truncated-output"},
           {"-deterministic+16-bit-atomics", "seq_kv=1024 with=dq", "16-bit-atomics"}}) {
    EXPECT_EQ(outcome("", keys, ""), Outcome::pass) << keys;
    EXPECT_EQ(outcome(fault, keys, ""), Outcome::fail) << fault;
    if (clause != nullptr) {
      EXPECT_EQ(outcome(fault, keys, clause), Outcome::pass) << fault;
    }
  }
}

class Regression : public testing::TestWithParam<std::pair<std::string, std::string>> {};

TEST_P(Regression, FailsOnItsPlantedFaultAndNotOnTheSoundKernel) {
  const auto& [name, fault] = GetParam();
  WorkerBench bench(worker_for("host"));
  Runner runner(bench, {});
  const Subject faulty = Subject::builtin(fault),
                sound = Subject::builtin(kernel_named(fault).sound_name());
  int caught = 0;
  for (const Job& job : jobs_of(load_suite("regressions"))) {
    if (job.terms.name != name || !sound.takes(job)) continue;
    EXPECT_EQ(runner.attempt(sound, job).findings.outcome(), Outcome::pass);
    caught += went_wrong(runner.attempt(faulty, job).findings.outcome()) ? 1 : 0;
  }
  EXPECT_GT(caught, 0);
}

INSTANTIATE_TEST_SUITE_P(Kernels, Regression,
                         testing::ValuesIn(std::vector<std::pair<std::string, std::string>>{
                             {"prescaled-q", "attention+prescaled-q"},
                             {"inexact-sentinel", "attention+inexact-sentinel"},
                             {"masked-keys-at-tiny-scales", "attention+small-sentinel"},
                             {"empty-row", "attention+empty-row-averages-v"},
                             {"bottom-right", "attention+top-left-only"},
                             {"aux-output", "gemm+aux-not-written"},
                             {"aux-output", "gemm+aux-not-read"},
                             {"scaled-padding", "attention-persistent+masked-before-scale"},
                             {"lowest-scores", "attention-persistent+max-starts-at-1e30"},
                             {"saturated-tanh", "attention+overflowing-softcap"},
                             {"saturated-tanh", "gemm+overflowing-gelu"},
                             {"long-biased-row", "attention+narrow-bias-column"},
                             {"sum-past-fp16", "gemm+sum-narrowed-before-scale"},
                             {"partial-scale-block", "gemm+ragged-block-unscaled"},
                             {"split-local-scale", "gemm+split-local-scale"},
                             {"wave-local-scale", "gemm+wave-local-scale"},
                             {"softmax-type-cache", "softmax+stale-type"},
                             {"wild-access", "softmax+wild-offset"}}),
                         [](const auto& info) {
                           return normalised(split(info.param.second, "+")[1]);
                         });

TEST(Regression, TheFmaResidueOverflowsOnlyTheFusedForm) {
  WorkerBench bench(worker_for("host"));
  const Case residue = case_of("op=sdpa inputs=q:1+k:1.5+v:1 head_dim=128 seq_q=32 scale=2^24");
  EXPECT_EQ(try_case(bench, "attention", residue, {}).findings.outcome(), Outcome::declined);
  const Trial forced = try_case(bench, "attention", residue, {.ignore_limits = true});
  EXPECT_EQ(forced.findings.causes.at(0).name, "fma-residue");
  EXPECT_EQ(try_case(bench, "attention-persistent", residue, {}).findings.outcome(), Outcome::pass);
  EXPECT_EQ(
      try_case(bench, "attention-persistent", residue, {.must_decline = true}).findings.outcome(),
      Outcome::fail);
  EXPECT_EQ(try_case(bench, "attention", residue, {.must_run = true}).findings.outcome(),
            Outcome::fail);
}

}  // namespace
}  // namespace ulpwise
