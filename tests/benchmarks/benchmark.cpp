// The time and peak memory of verdicts on the named operations, for work on their speed.
#include <benchmark/benchmark.h>
#include <malloc.h>

#include <fstream>

#include "oracle/check.hpp"
#include "tests/benchmarks/work.hpp"

namespace ulpwise {
namespace {

using namespace work;

// Starts Linux's record of the peak resident memory anew.
void forget_peak() {
  malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << 5;
}

double peak_megabytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  double kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024 / 1e6;
}

void time_reference(benchmark::State& state, const Keys& keys) {
  const Problem problem = generate(Case(keys)).problem;
  for ([[maybe_unused]] auto round : state) benchmark::DoNotOptimize(reference(problem));
}

// What is wrong with the output that is judged.
enum class Fault {
  none,
  gain,    // Every element is 3% too large.
  window,  // It was computed with one key too few.
};

void time_verdict(benchmark::State& state, const Keys& keys, Fault fault,
                  const CheckOptions& options) {
  Problem problem = answered(generate(Case(keys)).problem);
  if (fault == Fault::window) problem.set("window_right", "1");
  if (fault == Fault::gain) spoil(problem);
  forget_peak();
  const double before = peak_megabytes();
  for ([[maybe_unused]] auto round : state) {
    if ((check(problem, {}, options).outcome() == Outcome::pass) != (fault == Fault::none))
      state.SkipWithError("wrong verdict");
  }
  state.counters["extra_MB"] = std::round(peak_megabytes() - before);
}

// A causal mask and left padding as a model gives them: a bias of the lowest number, which hides
// the first quarter of the rows whole.
void time_padded_verdict(benchmark::State& state, const Keys& keys) {
  Problem problem = generate(Case(keys)).problem;
  const Tensor q = problem.tensor("q");
  const std::int64_t length = q.shape()[2];
  const Tensor bias(q.type(), {length, length});
  for (std::int64_t i = 0; i < bias.size(); ++i) {
    if (i % length < length / 4 || i % length > i / length)
      bias.set(i, -format_of(q.type()).max_finite);
  }
  problem = answered(problem.set("bias", bias));
  for ([[maybe_unused]] auto round : state) {
    if (check(problem).outcome() != Outcome::pass) state.SkipWithError("wrong verdict");
  }
}

void register_all() {
  const auto add = [](const std::string& name, auto... how) {
    benchmark::RegisterBenchmark(name.c_str(), how...)
        ->Unit(benchmark::kMillisecond)
        ->UseRealTime()
        ->Iterations(1);
  };
  const auto verdict = [&](const std::string& name, const Keys& keys,
                           const CheckOptions& options = {}) {
    add(name, time_verdict, keys, Fault::none, options);
  };
  const auto failure = [&](const std::string& name, const Keys& keys, Fault fault) {
    add(name + "_failure", time_verdict, keys, fault, CheckOptions{.diagnose = false});
    add(name + "_diagnosis", time_verdict, keys, fault, CheckOptions{});
  };
  const Keys one_row{{"seq_q", "1"}, {"seq_kv", "32768"}, {"causal", "bottom-right"}};
  for (const auto& [name, keys] : std::vector<std::pair<std::string, Keys>>{
           {"sdpa", attention}, {"gemm", gemm}, {"softmax", softmax}}) {
    add(name + "_reference", time_reference, keys);
    verdict(name + "_verdict", keys);
    failure(name, keys, Fault::gain);
  }
  verdict("rms_norm_verdict", rms_norm);
  verdict("rms_norm_backward_verdict", with(rms_norm, {{"op", "rms-norm-backward"}}));
  verdict("cross_entropy_verdict", cross_entropy);
  verdict("cross_entropy_backward_verdict",
          with(cross_entropy, {{"op", "cross-entropy-backward"}}));
  failure("rms_norm", rms_norm, Fault::gain);
  failure("sdpa_window", attention, Fault::window);
  verdict("fp32_sdpa_verdict", with(attention, {{"dtype", "fp32"}}));
  verdict("fp32_gemm_verdict", with(gemm, {{"dtype", "fp32"}}));
  verdict("shallow_gemm_verdict", with(gemm, {{"m", "4096"}, {"n", "4096"}, {"k", "64"}}));
  const Keys plain{{"op", "gemm"}, {"dtype", "bf16"}, {"m", "1024"}, {"n", "1024"}, {"k", "4096"}};
  const Keys few_rows = with(plain, {{"m", "16"}, {"n", "4096"}, {"trans_b", "true"}});
  const Keys blocks{{"with", "a_scale+b_scale"},
                    {"scaling", "block"},
                    {"scale_block", "128"},
                    {"inputs", "calibrated"}};
  for (const auto& [name, keys] : std::vector<std::pair<std::string, Keys>>{
           {"plain", {}},
           {"int8", {{"dtype", "int8"}}},
           {"scaled_int8",
            {{"dtype", "int8"},
             {"with", "a_scale+b_scale"},
             {"scaling", "vector"},
             {"inputs", "calibrated"}}},
           {"uint4", with(blocks, {{"types", "b:uint4"}, {"with", "b_scale+b_zero"}})},
           {"grid", with(blocks, {{"dtype", "e4m3"}, {"scale_block_n", "128"}})},
           {"nvfp4", with(blocks, {{"dtype", "e2m1"},
                                   {"scale_block", "16"},
                                   {"types", "a_scale:e4m3+b_scale:e4m3"},
                                   {"with", "a_scale+b_scale+b_global_scale"}})},
           {"quantised_output", {{"d_block", "128"}}},
           {"m_groups", {{"groups", "4"}}},
           {"k_groups", {{"groups", "4"}, {"with", "k_offsets"}}}}) {
    verdict("served_" + name, with(plain, keys));
    verdict("served_decode_" + name, with(few_rows, keys));
  }
  verdict("decode_verdict", with(with(attention, one_row), {{"heads", "32"}, {"kv_heads", "8"}}));
  verdict("one_row_verdict", with(with(attention, one_row), {{"heads", "1"}}));
  const Keys unmasked =
      with(attention, {{"seq_q", "2048"}, {"head_dim", "64"}, {"causal", "false"}});
  verdict("unmasked_verdict", unmasked);
  add("left_padded_verdict", time_padded_verdict, unmasked);
  add("left_padded_fp16_verdict", time_padded_verdict, with(unmasked, {{"dtype", "fp16"}}));
  const Keys small = with(attention, {{"heads", "1"}, {"seq_q", "256"}});
  verdict("small_verdict", small);
  failure("small", small, Fault::gain);

  verdict("tenfold_sdpa", with(attention, {{"heads", "80"}}));
  verdict("tenfold_gemm", with(gemm, {{"m", "10310"}}));
  verdict("tenfold_softmax", with(softmax, {{"rows", "40960"}}));
  verdict("large_sdpa_one_head", with(attention, {{"heads", "1"}, {"seq_q", "32768"}}));
  const Keys production = with(attention, {{"heads", "128"}, {"kv_heads", "8"}, {"seq_q", "8192"}});
  verdict("large_sdpa_production", production);
  verdict("large_sdpa_production_sampled", production, {.sample = 0.02});
}

}  // namespace
}  // namespace ulpwise

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  ulpwise::register_all();
  benchmark::RunSpecifiedBenchmarks();
}
