// An operation has one source of budgets, whether it is named or called from a stored formula.
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include "cases/inputs/generate.hpp"
#include "oracle/budget/clauses.hpp"
#include "oracle/judge/judge.hpp"
#include "oracle/numbers/scrambled.hpp"
#include "oracle/problem/shape.hpp"

namespace ulpwise {
namespace {

// Its axes are known by their extents.
Problem as_stored(const Problem& named) {
  const Tensors outputs = outputs_of(named);
  std::set<std::int64_t> extents;
  std::string steps, arguments;
  const auto with_axes = [&](const std::string& name, const Tensor& tensor) {
    std::string words = fmt::format("{} {} {}", name, name_of(tensor.type()), tensor.rank());
    for (const std::int64_t extent : tensor.shape()) {
      words += extent == 1 ? " 1" : fmt::format(" n{}", *extents.insert(extent).first);
    }
    return words;
  };
  for (const auto& [key, value] : named.keys()) arguments += fmt::format(" {} {}", key, value);
  for (const auto& [name, tensor] : named.tensors()) {
    if (outputs.contains(name)) continue;
    steps += fmt::format("{0} read {0} 0", name);
    const Shape strides = row_major_strides(tensor.shape());
    for (int dim = 0; dim < tensor.rank(); ++dim) {
      if (tensor.shape()[dim] > 1)
        steps += fmt::format(" n{} {}", tensor.shape()[dim], strides[dim]);
    }
    steps += "\n";
    arguments += fmt::format(" tensor {} {}", with_axes(name, tensor), name);
  }
  for (const auto& [name, tensor] : outputs) {
    steps += fmt::format("{0} call {1}{2} result {3} from here\n", name, named.op(), arguments,
                         with_axes(name, tensor));
    steps +=
        fmt::format("{0} {1} {1}", name == "lse" || name == "loss" ? "logarithm" : "output", name);
    for (const std::int64_t extent : tensor.shape())
      steps += extent == 1 ? "" : fmt::format(" n{}", extent);
    steps += "\n";
  }
  std::string axes;
  for (const std::int64_t extent : extents) axes += fmt::format("axis n{0} {0}\n", extent);
  return resolve(
      Problem("formula", named.tensors(), {{"formula", "compute fp32\n" + axes + steps}}));
}

class NamedAndStored : public testing::TestWithParam<Keys> {};

TEST_P(NamedAndStored, GetTheSameVerdictUnderEveryClause) {
  std::set<Outcome> outcomes;
  std::vector<std::string> contracts{""};
  for (const Clause& clause : all_clauses()) contracts.emplace_back(clause.name);
  for (std::size_t seed = 0; seed < 2 * contracts.size(); ++seed) {
    Keys keys = GetParam();
    keys.insert({{"seed", std::to_string(seed)}, {"dtype", seed % 2 == 0 ? "bf16" : "fp32"}});
    const Problem named = reference(generate(Case(keys)).problem);
    const double noise = std::array{0., 0x1p-18, 0x1p-7, 0x1p-3}[scrambled(seed) % 4];
    for (const auto& [name, output] : outputs_of(named)) {
      for (std::int64_t i = 0; i < output.size(); ++i)
        output.set(i, output.at(i) * (1 + noise * std::cos(i * i)));
    }
    const Contract contract(contracts[seed / 2]);
    const Findings wanted = judge(named, contract).findings,
                   got = judge(as_stored(named), contract).findings;
    SCOPED_TRACE(contract.name() + " in " + keys["dtype"]);
    EXPECT_EQ(got.outcome(), wanted.outcome());
    outcomes.insert(got.outcome());
    for (const OutputFindings& output : wanted.outputs) {
      const OutputFindings& same =
          *std::ranges::find(got.outputs, output.name, &OutputFindings::name);
      EXPECT_NEAR(same.rms_budget / output.rms_budget, 1, 0.02) << output.name;
    }
  }
  EXPECT_TRUE(outcomes.contains(Outcome::pass) && outcomes.contains(Outcome::fail));
}

std::vector<Keys> one_of_each() {
  const Keys attention{{"heads", "1"},
                       {"seq_q", "19"},
                       {"seq_kv", "37"},
                       {"head_dim", "16"},
                       {"causal", "bottom-right"}};
  const Keys rows{{"rows", "7"}, {"cols", "46"}};
  std::vector<Keys> all{
      {{"op", "gemm"},
       {"m", "9"},
       {"n", "14"},
       {"k", "70"},
       {"activation", "gelu-tanh"},
       {"with", "bias"}},
      {{"op", "sdpa-merge"}, {"parts", "3"}, {"seq_q", "7"}, {"heads", "1"}, {"head_dim", "16"}},
      {{"op", "moe"}, {"rows", "9"}, {"cols", "16"}, {"inner", "12"}, {"experts", "5"}}};
  const Keys images{{"image", "7x11"}, {"filter", "3x5"}, {"padding", "0x1"}, {"with", "bias"}};
  for (const std::string op :
       {"sdpa", "softmax", "rms-norm", "layer-norm", "glu", "rope", "cross-entropy", "conv"}) {
    for (const char* pass : {"", "-backward"}) {
      all.push_back(op == "sdpa"   ? attention
                    : op == "conv" ? images
                    : op == "rope" ? Keys{{"heads", "1"}, {"seq_q", "7"}, {"head_dim", "16"}}
                                   : rows);
      all.back()["op"] = op + pass;
    }
  }
  return all;
}

INSTANTIATE_TEST_SUITE_P(Operations, NamedAndStored, testing::ValuesIn(one_of_each()),
                         [](const auto& info) {
                           std::string name = info.param.at("op");
                           std::ranges::replace(name, '-', '_');
                           return name;
                         });

}  // namespace
}  // namespace ulpwise
