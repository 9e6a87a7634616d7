#include "sweeps/scorecard/usual_rules.hpp"

#include "oracle/judge/tolerance.hpp"
#include "oracle/numbers/format.hpp"
#include "oracle/numbers/mapped.hpp"
#include "oracle/problem/vocabulary.hpp"

namespace ulpwise {
namespace {

// PyTorch's documented defaults. It has none for fp8, which then must be equal.
Tolerance assert_close_defaults(Type type) {
  if (type == Type::fp16) return {1e-5, 1e-3};
  if (type == Type::bf16) return {1e-5, 1.6e-2};
  if (type == Type::fp32) return {1e-5, 1.3e-6};
  return type == Type::fp64 ? Tolerance{1e-7, 1e-7} : Tolerance{};
}

// Those of PyTorch's tests of flash attention. FlashAttention's own tests have 2 for all.
double pytorch_factor(std::string_view output) {
  return output == "dq" ? 180 : output == "dk" ? 16 : output == "dv" ? 4 : 2;
}

double largest_error(const Tensor& got, const Tensor& exact, const Tensor& specified) {
  double most = 0;
  for (std::int64_t i = 0; i < got.size(); ++i) {
    if (const double error = std::abs(got.at(i) - exact.at(i));
        std::isfinite(error) && specified.at(i) != 0)
      most = std::max(most, error);
  }
  return most;
}

}  // namespace

Rejections rejections_of(const Problem& problem) {
  const PlainReference exact = plain_reference(problem);
  const Type result = problem.tensor(output_names(problem).front()).type();
  const Type stored = bytes_per_element(result) == 1 ? Type::bf16 : result;
  // What passes between the calls of an unfused implementation.
  Baseline unfused;
  for (const char* name : {"scores", "probabilities", "product", "pre-activation", "activation",
                           "normalised", "log probabilities", "rebuilt probabilities", "dP", "dS"})
    unfused[name] = stored;
  const Tensors baseline = unrounded_outputs(problem, Precision::fp32, unfused);
  Rejections rejected{};
  for (const auto& [name, wanted] : exact.values) {
    const Tensor& got = problem.tensor(name);
    const auto rounded = [&](const Tensor& tensor) {
      return mapped(tensor, got.type(), [](double x, std::int64_t) { return x; });
    };
    const auto rejects = [&, name = name](const Tensor& reference, Tolerance tolerance) {
      return judge_by_tolerance({{name, got}}, {{{name, reference}}, exact.specified}, tolerance)
                 .outcome == Outcome::fail;
    };
    const Tensor in_type = rounded(wanted);
    const Tensor& specified = exact.specified.at(name);
    const double of_baseline =
        std::max(largest_error(rounded(baseline.at(name)), wanted, specified),
                 largest_error(in_type, wanted, specified));
    const Rejections here{rejects(in_type, assert_close_defaults(got.type())),
                          rejects(in_type, {0.01, 0.01}),
                          rejects(in_type, {got.type() == Type::bf16 ? 0.04 : 0.02, 0}),
                          rejects(wanted, {2 * of_baseline, 0}),
                          rejects(wanted, {pytorch_factor(name) * of_baseline, 0})};
    for (std::size_t rule = 0; rule < here.size(); ++rule)
      rejected[rule] = rejected[rule] || here[rule];
  }
  return rejected;
}

}  // namespace ulpwise
