// Each budget admits the sound kernels that need it, and little more.
#include <gmock/gmock.h>

#include <numbers>
#include <numeric>

#include "oracle/findings.hpp"
#include "tests/oracle/emulations.hpp"

namespace ulpwise {
namespace {

using enum Type;
using Index = std::int64_t;

Outcome under(const char* clauses, const Problem& problem) {
  return check(problem, Contract(clauses), {.diagnose = false}).outcome();
}

TEST(LongSoftmax, ChainsAndTreesPassByDefault) {
  Random random(1);
  constexpr Index n = 30000;
  for (const std::function<double(Index)>& logit : std::vector<std::function<double(Index)>>{
           [&](Index) { return 4 * random.normal(); },
           [&](Index i) { return i == 0 ? 0 : -17 + random.normal() / 50; },
           [&](Index i) { return i == 0 ? 0 : -12.3; }, [&](Index i) { return i < 8 ? 0 : -16.7; },
           [&](Index i) { return -20.0 * i / n; }, [&](Index) { return random.below(5); }}) {
    const Tensor x = filled(fp32, {1, n}, logit);
    for (const SoftmaxStyle& style : {SoftmaxStyle{},
                                      {.log = true},
                                      {.lanes = 8},
                                      {.lanes = 8, .contiguous = true},
                                      {.lanes = 32, .online = true}}) {
      EXPECT_EQ(under("", emulate_softmax(x, style)), Outcome::pass)
          << x.at(9) << " " << style.lanes;
    }
    EXPECT_EQ(under("sequential-sum", emulate_softmax(x, {.online = true})), Outcome::pass);
  }
}

TEST(LongSoftmax, AnFp16DenominatorAndADroppedTailFail) {
  Random random(2);
  for (const double spread : {1., 3., 4.}) {
    const Tensor x = random.normal(fp32, {2, 50000}, spread);
    EXPECT_EQ(check(emulate_softmax(x, {.lanes = 32, .denominator = fp16})).causes().at(0),
              "16-bit-sum");
    EXPECT_EQ(under("", emulate_softmax(x, {.lanes = 32, .dropped = 256})), Outcome::fail);
  }
}

TEST(LongSoftmax, TheBackwardFormHoldsItsSumAsTightly) {
  Random random(8);
  constexpr Index n = 50000;
  const Tensor y = emulate_softmax(random.normal(fp32, {1, n}, 4)).tensor("y");
  const Tensor dy = random.normal(fp32, {1, n}, 1, 3);
  const auto outcome = [&](int lanes, float factor) {
    std::vector<float> sums(lanes);
    for (Index j = 0; j < n; ++j) sums[j % lanes] += static_cast<float>(y.at(j) * dy.at(j));
    const float sum = factor * std::accumulate(sums.begin(), sums.end(), 0.0F);
    const Tensor dx = filled(fp32, {1, n}, [&](Index j) { return y.at(j) * (dy.at(j) - sum); });
    return under("", Problem("softmax-backward", {{"y", y}, {"dy", dy}, {"dx", dx}}));
  };
  for (const int lanes : {1, 8, 256}) EXPECT_EQ(outcome(lanes, 1), Outcome::pass) << lanes;
  EXPECT_EQ(outcome(256, 1 + 0x1p-12F), Outcome::fail);
}

// Each operand as a high and a low bf16 part, and so many of their four products.
Problem split_gemm(const Tensor& a, const Tensor& b, int products) {
  const Index depth = a.shape()[1], n = b.shape()[1];
  const Tensor d = filled(fp32, {a.shape()[0], n}, [&](Index at) {
    float sum = 0;
    for (Index k = 0; k < depth; ++k) {
      const double x = a.at(at / n * depth + k), y = b.at(k * n + at % n);
      const double x_high = round_to(bf16, x), y_high = round_to(bf16, y);
      const std::array parts{x_high * y_high, x_high * round_to(bf16, y - y_high),
                             round_to(bf16, x - x_high) * y_high};
      for (int part = 0; part < products; ++part) sum += static_cast<float>(parts[part]);
    }
    return sum;
  });
  return Problem("gemm", {{"a", a}, {"b", b}, {"d", d}});
}

TEST(SplitTf32, ThreeProductsPassOnGfx950AndTwoFail) {
  Random random(9);
  // tf32 holds these exactly, so that only the dropped product of the low parts errs.
  const auto exact = [&](Index) { return round_to(tf32, 1 + random.fraction()); };
  const Tensor a = filled(fp32, {24, 4}, exact), b = filled(fp32, {4, 24}, exact);
  const Contract gfx950("tf32", "gfx950");
  EXPECT_EQ(check(split_gemm(a, b, 3), Contract("tf32", "gfx942")).outcome(), Outcome::fail);
  EXPECT_EQ(check(split_gemm(a, b, 3), gfx950).outcome(), Outcome::pass);
  EXPECT_EQ(check(split_gemm(a, b, 2), gfx950).outcome(), Outcome::fail);
  for (const double mean : {0., 3.}) {
    const Tensor c = random.normal(fp32, {16, 700}, 1, mean),
                 e = random.normal(fp32, {700, 16}, 1, mean);
    EXPECT_EQ(check(split_gemm(c, e, 3), gfx950).outcome(), Outcome::pass);
    // In a sum of one sign, truncating to tf32 would lose more than rounding to bf16 does.
    EXPECT_EQ(check(split_gemm(c, e, 1), gfx950).outcome() == Outcome::fail, mean == 0);
  }
}

TEST(NarrowSum, ShortChainsPassAndOneThatStallsFails) {
  const Tensor x = Random(3).normal(bf16, {1, 32000}, 0.5);
  for (const bool log : {false, true}) {
    const SoftmaxStyle short_chains{.lanes = 1024, .log = log, .sums = bf16, .denominator = bf16};
    EXPECT_EQ(under("16-bit-sum", emulate_softmax(x, short_chains)), Outcome::pass);
    EXPECT_EQ(under("16-bit-sum", emulate_softmax(x, {.lanes = 8, .log = log, .sums = bf16})),
              Outcome::fail);
  }
}

TEST(NarrowAccumulator, ARoundingForEveryKeyPassesAndAWrongScaleFails) {
  Random random(4);
  for (const Type type : {bf16, fp16}) {
    const std::string clause = std::string(name_of(type)) + "-accumulator";
    const auto tokens = [&](double mean = 0) {
      return random.normal(type, {1, 1, 128, 32}, 1, mean);
    };
    for (const auto& [scale, mean] : {std::pair{0.18, 0.}, {0.01, 0.}, {0.6, 0.}, {0.18, 0.5}}) {
      Problem problem("sdpa", {{"q", tokens()}, {"k", tokens()}, {"v", tokens(mean)}});
      problem = emulate_attention(problem.set("scale", scale), {.accumulator = type});
      EXPECT_NE(under(clause.c_str(), problem), Outcome::fail) << clause << " " << scale;
      if (scale == 0.18 && mean == 0) {
        EXPECT_EQ(under(clause.c_str(), problem), Outcome::pass);
        EXPECT_THAT(check(problem.set("scale", scale / 1.05), Contract(clause)).causes(),
                    testing::Contains("wrong-scale"));
      }
    }
  }
}

// So many keys score 0 and have no value. The rest, which make the output, score about `tail`.
Problem with_faint_tail(Index top, double tail) {
  Random random(5);
  const Shape keys{1, 1, 256, 1};
  return Problem(
      "sdpa",
      {{"q", constant(fp16, {1, 1, 1, 1}, 1)},
       {"k", filled(fp16, keys, [&](Index i) { return i < top ? 0 : tail; })},
       {"v", filled(fp16, keys, [&](Index i) { return i < top ? 0 : 900 + random.normal(); })}});
}

TEST(SmallProbabilities, MayBeNormalisedBeforeTheyAreRounded) {
  for (const double tail : {-9., -11., -12.5, -14.25})
    EXPECT_EQ(under("", emulate_attention(with_faint_tail(16, tail), {.normalised = true})),
              Outcome::pass)
        << tail;
  const Problem problem = emulate_attention(with_faint_tail(16, -10), {.normalised = true});
  EXPECT_EQ(under("", problem), Outcome::pass);
  problem.tensor("o").set(0, 1.05 * problem.tensor("o").at(0));
  EXPECT_EQ(under("", problem), Outcome::fail);
}

TEST(SmallProbabilities, AnOffsetMaximumMustBeDeclared) {
  const Problem problem =
      emulate_attention(with_faint_tail(1, -12.2), {.offset = 3 * std::numbers::ln2_v<float>});
  EXPECT_EQ(under("", problem), Outcome::fail);
  EXPECT_EQ(under("offset-maximum", problem), Outcome::pass);
}

TEST(NarrowScores, AreRoundedAgainAfterABias) {
  Random random(6);
  const auto tokens = [&](double spread) { return random.normal(fp16, {1, 1, 32, 16}, spread); };
  const Problem problem =
      emulate_attention(Problem("sdpa", {{"q", tokens(0.1)},
                                         {"k", tokens(1)},
                                         {"v", tokens(1)},
                                         {"bias", random.normal(fp16, {32, 32}, 1, 20)}}),
                        {.scores = fp16});
  EXPECT_EQ(under("", problem), Outcome::fail);
  EXPECT_EQ(under("16-bit-scores", problem), Outcome::pass);
}

TEST(Diagnosis, AClauseThatAdmitsAnythingExplainsNothing) {
  Random random(7);
  const Problem problem = reference(Problem("gemm", {{"a", random.normal(bf16, {4096, 4})},
                                                     {"b", random.normal(bf16, {4, 4})},
                                                     {"d", Tensor(fp32, {4096, 4})},
                                                     {"bias_grad", Tensor(fp32, {4})}})
                                        .set("bias_source", "d"));
  EXPECT_THAT(check(Problem(problem).set("bias_grad", Tensor(fp32, {4}))).causes(),
              testing::ElementsAre("never-written"));
}

TEST(Diagnosis, ZerosUnderVeryLowScoresAreBlamedOnTheMaximum) {
  const Problem problem("sdpa", {{"q", constant(bf16, {1, 1, 2, 4}, 1e16)},
                                 {"k", constant(bf16, {1, 1, 8, 4}, -1e16)},
                                 {"v", constant(bf16, {1, 1, 8, 4}, 1)},
                                 {"o", Tensor(bf16, {1, 1, 2, 4})}});
  EXPECT_THAT(check(problem).causes(), testing::ElementsAre("finite-initial-maximum"));
}

}  // namespace
}  // namespace ulpwise
