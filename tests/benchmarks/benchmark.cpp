// The work that docs/speed.md reports. compare.py runs it beside its PyTorch peers.
#include <benchmark/benchmark.h>

#include "cases/inputs/generate.hpp"
#include "oracle/check.hpp"
#include "oracle/numbers/matrix.hpp"
#include "oracle/parallel.hpp"
#include "tests/support/plain_oracle.hpp"

namespace ulpwise {
namespace {

const Keys attention{
    {"op", "sdpa"}, {"heads", "8"}, {"seq_q", "4096"}, {"head_dim", "128"}, {"causal", "top-left"}};
const Keys gemm{{"op", "gemm"}, {"dtype", "fp16"}, {"m", "1031"},
                {"n", "1031"},  {"k", "4103"},     {"activation", "gelu-tanh"}};
const Keys softmax{{"op", "softmax"}, {"dtype", "fp16"}, {"rows", "4096"}, {"cols", "4096"}};

// With outputs that have a kernel's errors, which cost more to judge than exact ones: attention
// with its probabilities rounded, as an unfused form has them, and the others in fp32.
Problem answered(const Keys& keys) {
  Problem problem = generate(Case(keys)).problem;
  if (problem.op() != "sdpa") return reference(problem, Precision::fp32);
  const Tensor o = problem.tensor("o");
  const Tensor values =
      unrounded_outputs(problem, Precision::fp32, {.probabilities = o.type()}).at("o");
  for (std::int64_t i = 0; i < o.size(); ++i) o.set(i, values.at(i));
  return problem;
}

void time_reference(benchmark::State& state, const Keys& keys) {
  const Problem problem = generate(Case(keys)).problem;
  for ([[maybe_unused]] auto round : state) benchmark::DoNotOptimize(reference(problem));
  state.counters["elements"] = static_cast<double>(problem.tensor("o").size());
}

void time_verdict(benchmark::State& state, const Keys& keys, const Keys& changes = {},
                  CheckOptions options = {}) {
  Problem problem = answered(keys);
  for (const auto& [key, value] : changes) problem.set(key, value);
  for ([[maybe_unused]] auto round : state) {
    if ((check(problem, {}, options).outcome() == Outcome::pass) != changes.empty())
      state.SkipWithError("wrong verdict");
  }
}

// 128 bits, on eight rows that see the average number of keys.
void plain_mpfr_slice(benchmark::State& state) {
  const Problem slice = generate(Case({{"op", "sdpa"},
                                       {"heads", "1"},
                                       {"seq_q", "8"},
                                       {"seq_kv", "2048"},
                                       {"head_dim", "128"}}))
                            .problem;
  for ([[maybe_unused]] auto round : state)
    parallel_for(2, [&](std::int64_t) { plain::Big::bits = 128, plain::outputs_of(slice); });
  state.counters["elements"] = 2.0 * static_cast<double>(slice.tensor("o").size());
}

void fp64_ceiling(benchmark::State& state) {
  constexpr std::int64_t side = 384, blocks = 128;
  const Matrix a(side, side, 1);
  for ([[maybe_unused]] auto round : state)
    parallel_for(blocks,
                 [&](std::int64_t) { multiply(a, a, Matrix(side, side, 0), Product::add); });
  state.counters["flop"] = 2.0 * side * side * side * blocks;
}

Keys with(Keys keys, const Keys& changes) {
  for (const auto& [key, value] : changes) keys[key] = value;
  return keys;
}

void register_all() {
  const auto add = [](const char* name, auto... how) {
    benchmark::RegisterBenchmark(name, how...)
        ->Unit(benchmark::kSecond)
        ->UseRealTime()
        ->Iterations(1);
  };
  const auto verdict = [&](const char* name, const Keys& keys, const Keys& changes = {},
                           CheckOptions options = {}) {
    add(name, time_verdict, keys, changes, options);
  };
  add("fp64_ceiling", fp64_ceiling);
  add("sdpa_reference", time_reference, attention);
  add("plain_mpfr_slice", plain_mpfr_slice);
  verdict("sdpa_verdict", attention);
  verdict("gemm_verdict", gemm);
  verdict("softmax_verdict", softmax);
  verdict("decode_verdict", with(attention, {{"heads", "32"},
                                             {"kv_heads", "8"},
                                             {"seq_q", "1"},
                                             {"seq_kv", "32768"},
                                             {"causal", "bottom-right"}}));
  verdict("small_verdict", with(attention, {{"heads", "1"}, {"seq_q", "256"}}));
  for (const bool diagnose : {false, true}) {
    verdict(diagnose ? "sdpa_diagnosis" : "sdpa_failure", attention, {{"window_right", "1"}},
            {.diagnose = diagnose});
    verdict(diagnose ? "gemm_diagnosis" : "gemm_failure", gemm, {{"activation", "relu"}},
            {.diagnose = diagnose});
    verdict(diagnose ? "softmax_diagnosis" : "softmax_failure", softmax, {{"alpha", "1.01"}},
            {.diagnose = diagnose});
  }
  verdict("large_sdpa_one_head", with(attention, {{"heads", "1"}, {"seq_q", "32768"}}));
  const Keys production = with(attention, {{"heads", "128"}, {"kv_heads", "8"}, {"seq_q", "8192"}});
  verdict("large_sdpa_production", production);
  verdict("large_sdpa_production_sampled", production, {}, {.sample = 0.02});
}

}  // namespace
}  // namespace ulpwise

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  ulpwise::register_all();
  benchmark::RunSpecifiedBenchmarks();
}
