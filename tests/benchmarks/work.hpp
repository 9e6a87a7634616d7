// The problems that the benchmarks time.
#pragma once

#include "cases/inputs/generate.hpp"
#include "oracle/judge/judge.hpp"
#include "oracle/parallel.hpp"

namespace ulpwise::work {

inline Keys with(Keys keys, const Keys& changes) {
  for (const auto& [key, value] : changes) keys[key] = value;
  return keys;
}

inline const Keys attention{
    {"op", "sdpa"}, {"heads", "8"}, {"seq_q", "4096"}, {"head_dim", "128"}, {"causal", "top-left"}};
inline const Keys gemm{{"op", "gemm"}, {"dtype", "fp16"}, {"m", "1031"},
                       {"n", "1031"},  {"k", "4103"},     {"activation", "gelu-tanh"}};
inline const Keys softmax{{"op", "softmax"}, {"dtype", "fp16"}, {"rows", "4096"}, {"cols", "4096"}};
inline const Keys rms_norm{
    {"op", "rms-norm"}, {"dtype", "bf16"}, {"rows", "4096"}, {"cols", "4096"}, {"with", "weight"}};
inline const Keys cross_entropy{
    {"op", "cross-entropy"}, {"dtype", "bf16"}, {"rows", "512"}, {"cols", "128256"}};

// The quick estimates, rounded.
inline Problem estimated(const Problem& problem) {
  const auto operation = make_operation(resolve(problem), {});
  parallel_for(operation->block_count(), [&](std::int64_t block) {
    for (const Patch& patch : operation->evaluate(block)) {
      const Matrix& values = patch.estimate().value;
      for (std::int64_t i = 0; i < values.rows(); ++i) {
        for (std::int64_t j = 0; j < values.columns(); ++j)
          problem.tensor(patch.output).set(patch.lines[i].index(j), values(i, j));
      }
    }
  });
  return problem;
}

// With outputs that have a kernel's errors, which cost more to judge than exact ones: attention
// with its probabilities rounded, as an unfused form has them, and the others in fp32.
inline Problem answered(Problem problem) {
  const Type type = outputs_of(problem).begin()->second.type();
  // In fp32 that would take minutes.
  if (problem.op() == "sdpa-backward" && type != Type::fp64) return estimated(problem);
  if (problem.op() != "sdpa" && type != Type::fp64) return reference(problem, Precision::fp32);
  const Tensors values =
      type == Type::fp64 ? unrounded_outputs(problem)
                         : unrounded_outputs(problem, Precision::fp32, {{"probabilities", type}});
  for (const auto& [name, output] : outputs_of(problem)) {
    const Tensor& value = values.at(name);
    for (std::int64_t i = 0; i < output.size(); ++i) output.set(i, value.at(i));
  }
  return problem;
}

// Makes every element of one output 3% too large.
inline void spoil(const Problem& problem) {
  const Tensor output = outputs_of(problem).begin()->second;
  for (std::int64_t i = 0; i < output.size(); ++i) output.set(i, 1.03 * output.at(i));
}

}  // namespace ulpwise::work
