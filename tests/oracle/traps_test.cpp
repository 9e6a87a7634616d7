// Sound work that a naive error model rejects. Each must pass, and the same output made wrong by
// a little must not.
#include <gtest/gtest.h>

#include "oracle/findings.hpp"
#include "oracle/numbers/mapped.hpp"
#include "oracle/problem/vocabulary.hpp"
#include "tests/oracle/emulations.hpp"

namespace ulpwise {
namespace {

using enum Type;
using Index = std::int64_t;

void expect_sharp(Problem problem, double wrong_by, const Contract& contract = {}) {
  const Verdict verdict = check(problem, contract);
  const OutputFindings& output = verdict.findings().outputs[0];
  EXPECT_EQ(verdict.outcome(), Outcome::pass)
      << output.element_used << " " << output.aggregate_used << " " << output.gain_used;
  const Tensor& got = problem.tensor(output.name);
  problem.set(output.name,
              mapped(got, got.type(), [&](double x, Index) { return x * (1 + wrong_by); }));
  EXPECT_EQ(check(problem, contract, {.diagnose = false}).outcome(), Outcome::fail);
}

class AttentionTraps : public testing::TestWithParam<Type> {
 protected:
  void expect_all_styles(const Problem& problem, double roundoffs = 8, bool coarse_tanh = false) {
    for (AttentionStyle style : {AttentionStyle{},
                                 {.slack = 5.5},
                                 {.reversed = true, .sums_rounded = true},
                                 {.tile = 4096}}) {
      style.coarse_tanh = coarse_tanh;
      expect_sharp(emulate_attention(problem, style),
                   roundoffs * (type == fp16 ? 0x1p-11 : 0x1p-8));
    }
  }
  Problem with(const Tensor& k, const Tensor& v, double scale = 0.25) {
    return Problem("sdpa", {{"q", random.normal(type, {1, 1, 48, 16})}, {"k", k}, {"v", v}})
        .set("scale", scale);
  }
  Tensor tokens(double spread = 1, double mean = 0) {
    return random.normal(type, {1, 1, 512, 16}, spread, mean);
  }
  Tensor repeated(const std::function<Index(Index)>& source) {
    const Tensor distinct = tokens();
    return filled(type, distinct.shape(),
                  [&](Index i) { return distinct.at(source(i / 16) * 16 + i % 16); });
  }

  Type type = GetParam();
  Random random{7};
};

TEST_P(AttentionTraps, RandomData) { expect_all_styles(with(tokens(), tokens()), 4); }

TEST_P(AttentionTraps, RepeatedTokensAndPadding) {
  const auto four = [](Index row) { return row % 4; };
  const auto padded = [](Index row) { return std::min<Index>(row, 16); };
  expect_all_styles(with(repeated(four), repeated(four)));
  expect_all_styles(with(repeated(padded), repeated(padded)));
}

TEST_P(AttentionTraps, NearlyEqualKeys) {
  const Tensor same = repeated([](Index row) { return row == 0 ? 0 : 1; });
  expect_all_styles(
      with(mapped(same, type,
                  [&](double x, Index i) { return i % 16 == 0 ? 1e-4 * random.normal() : x; }),
           tokens(1, 3)));
}

TEST_P(AttentionTraps, TinyScalesWithOffsetValues) {
  for (const double scale : {0x1p-18, 0x1p-15, 0x1p-13, 0x1p-11})
    expect_all_styles(with(tokens(), tokens(0.1, 3), scale));
}

TEST_P(AttentionTraps, QuantisedScores) {
  const auto signs = [&](const Shape& shape) {
    return filled(type, shape, [&](Index) { return random.below(3) - 1; });
  };
  expect_all_styles(with(signs({1, 1, 512, 16}), tokens(1, 2)).set("q", signs({1, 1, 48, 16})));
}

TEST_P(AttentionTraps, ASinkUnderLazyRescaling) {
  expect_all_styles(with(tokens(), tokens(1, 1), 0x1p-20).set("sinks", constant(fp32, {1}, -3.3)));
  expect_all_styles(with(tokens(), tokens(), 4).set("sinks", constant(fp32, {1}, 36)));
}

TEST_P(AttentionTraps, SoftcapOnHardwareTanh) {
  expect_all_styles(with(tokens(), tokens(), 2).set("softcap", 50), 200, true);
}

TEST_P(AttentionTraps, ProbabilitiesThatUnderflow) {
  const Tensor k = filled(type, {1, 1, 512, 16}, [](Index i) { return i < 16 ? 1 : -0.1; });
  expect_all_styles(with(k, tokens(0.1, 1), 1).set("q", constant(type, {1, 1, 8, 16}, 1)));
}

TEST_P(AttentionTraps, AHugeCommonOffsetIsInconclusiveAndStillShowsNan) {
  const auto offset = [&](const Tensor& tensor) {
    return mapped(tensor, type, [](double x, Index i) { return i % 16 == 0 ? 2e4 : x; });
  };
  Problem problem = with(offset(tokens()), tokens());
  problem = emulate_attention(problem.set("q", offset(problem.tensor("q"))));
  EXPECT_EQ(check(problem).outcome(), Outcome::inconclusive);
  problem.tensor("o").set(5, NAN);
  EXPECT_EQ(check(problem).outcome(), Outcome::fail);
}

TEST_P(AttentionTraps, TruncationFailsTheGainTestUntilItIsDeclared) {
  const Conversion cut{Rounding::toward_zero};
  for (const auto& [clause, style] : {std::pair{"truncated-output", AttentionStyle{.output = cut}},
                                      {"truncated-probabilities", {.probabilities = cut}}}) {
    const Problem problem = emulate_attention(with(tokens(), tokens()).set("q", tokens()), style);
    const Verdict verdict = check(problem);
    EXPECT_GT(verdict.findings().outputs[0].gain_used, 1) << clause;
    EXPECT_EQ(check(problem, Contract(clause)).outcome(), Outcome::pass);
  }
}

INSTANTIATE_TEST_SUITE_P(Budget, AttentionTraps, testing::Values(bf16, fp16),
                         [](const auto& info) { return std::string(name_of(info.param)); });

class SumTraps : public testing::Test {
 protected:
  Tensor a(Type type, const std::function<double(Index k)>& value) {
    return filled(type, {12, depth}, [&](Index i) { return value(i % depth); });
  }
  Tensor b(Type type, const std::function<double(Index k)>& value) {
    return filled(type, {depth, 12}, [&](Index i) { return value(i / 12); });
  }

  static constexpr Index depth = 4096;
  Random random{11};
  std::function<double(Index)> normal = [this](Index) { return random.normal(); };
  std::function<double(Index)> positive = [this](Index) { return random.fraction(); };
};

TEST_F(SumTraps, ATruncatingUnitDriftsOnPositiveData) {
  expect_sharp(emulate_gemm(a(bf16, positive), b(bf16, positive), {.truncating = true}), 3e-4);
  EXPECT_EQ(
      check(emulate_gemm(a(fp32, positive), b(fp32, positive), {.truncating = true})).outcome(),
      Outcome::fail);
}

TEST_F(SumTraps, FmaChainsThatStagnate) {
  for (const double spread : {0., 1e-6, 1e-4}) {
    const auto nearly = [&](Index) { return 0.3 + spread * random.normal(); };
    expect_sharp(emulate_gemm(a(fp32, nearly), b(fp32, nearly)), 1e-3);
  }
  const auto log_normal = [&](Index) { return std::exp(3 * random.normal()); };
  expect_sharp(emulate_gemm(a(fp32, log_normal), b(fp32, log_normal)), 1e-3);
}

TEST_F(SumTraps, SortedDataSwingsFar) {
  const auto rising = [&](Index k) { return 2.0 * k / depth - 1 + random.normal() / 100; };
  expect_sharp(emulate_gemm(a(fp32, rising), b(fp32, positive)), 1e-2);
}

TEST_F(SumTraps, SinusoidsWhosePeriodDividesTheSampling) {
  for (const double period : {64., 256.}) {
    const auto wave = [&](Index k) { return std::sin(2 * M_PI * k / period) + 1e-3; };
    expect_sharp(
        emulate_gemm(a(fp32, wave), b(fp32, [&](Index) { return 1 + random.normal() / 1000; })),
        1e-2);
  }
}

TEST_F(SumTraps, InterleavedAccumulatorsMustBeDeclaredOnAlternatingSigns) {
  const auto alternating = [&](Index k) {
    return (k % 2 == 0 ? 1 : -1) * (1 + random.fraction() / 8);
  };
  const Problem problem = emulate_gemm(a(fp32, alternating), b(fp32, positive), {.interleaved = 2});
  expect_sharp(problem, 0.1, Contract("interleaved-accumulators"));
}

TEST_F(SumTraps, WeakerArithmeticFailsUntilItIsDeclared) {
  for (const auto& [clause, type, style] :
       {std::tuple{"tf32", fp32, GemmStyle{.operands = tf32}},
        {"fp16-partials", fp16, {.result = fp16, .splits = 4, .partials = fp16}},
        {"bf16-partials", bf16, {.result = bf16, .splits = 4, .partials = bf16}},
        {"truncated-output", bf16, {.result = bf16, .output = {Rounding::toward_zero}}}}) {
    const Problem problem = emulate_gemm(a(type, normal), b(type, normal), style);
    EXPECT_EQ(check(problem).causes().at(0), clause);
    EXPECT_EQ(check(problem, Contract(clause)).outcome(), Outcome::pass) << clause;
  }
}

TEST_F(SumTraps, ASequentialSoftmaxAbsorbsSmallTerms) {
  for (const double tail : {-17., -15.3, -9.}) {
    expect_sharp(emulate_softmax(filled(
                     fp32, {2, 20000},
                     [&](Index i) { return i % 20000 == 0 ? 0 : tail + random.normal() / 50; })),
                 2e-2);
  }
}

TEST_F(SumTraps, AnOnlineSoftmaxRescalesAtEveryStepOfASortedRow) {
  expect_sharp(emulate_softmax(filled(fp32, {2, 8192}, [](Index i) { return i * 0x1p-13; }),
                               {.online = true}),
               1e-2);
}

}  // namespace
}  // namespace ulpwise
