#include <gmock/gmock.h>

#include "oracle/findings.hpp"
#include "oracle/numbers/mapped.hpp"
#include "tests/oracle/emulations.hpp"

namespace ulpwise {
namespace {

using enum Type;
using testing::Contains;
using testing::HasSubstr;
using Index = std::int64_t;

Problem product(Type result, std::vector<double> a, std::vector<double> b, double d) {
  return Problem("gemm", {{"a", Tensor::of(fp32, {1, std::ssize(a)}, a)},
                          {"b", Tensor::of(fp32, {std::ssize(b), 1}, b)},
                          {"d", constant(result, {1, 1}, d)}});
}

Outcome outcome(const Problem& problem, const Contract& contract = {}) {
  return check(problem, contract).outcome();
}

Problem attention(Random& random, Type type, Index queries, Index keys) {
  return Problem("sdpa", {{"q", random.normal(type, {1, 2, queries, 32})},
                          {"k", random.normal(type, {1, 2, keys, 32})},
                          {"v", random.normal(type, {1, 2, keys, 32})}});
}

TEST(Verdict, ExactArithmeticIsComparedBitForBitTiesIncluded) {
  EXPECT_EQ(outcome(product(bf16, {256, 1}, {1, 1}, 256)), Outcome::pass);
  EXPECT_EQ(outcome(product(bf16, {256, 1}, {1, 1}, 258)), Outcome::fail);
  EXPECT_EQ(outcome(product(fp32, {3, 5}, {7, 9}, 66 + 0x1p-17)), Outcome::fail);
  EXPECT_EQ(outcome(product(fp32, {3, -3}, {7, 7}, 0)), Outcome::pass);
}

TEST(Verdict, ClassesMustMatchExceptAtTheOverflowThreshold) {
  EXPECT_EQ(outcome(product(fp16, {0.1}, {3}, NAN)), Outcome::fail);
  EXPECT_EQ(outcome(product(fp16, {NAN}, {3}, 1)), Outcome::fail);
  EXPECT_EQ(outcome(product(fp16, {NAN}, {3}, NAN)), Outcome::inconclusive);
  EXPECT_EQ(outcome(product(fp16, {INFINITY}, {-3}, INFINITY)), Outcome::fail);
  EXPECT_EQ(outcome(product(fp16, {70000}, {1}, 65504)), Outcome::fail);
  EXPECT_EQ(outcome(product(fp16, {70000}, {1}, 65504).set("saturate", "true")), Outcome::pass);
  EXPECT_EQ(outcome(product(fp16, {65000}, {1}, INFINITY)), Outcome::fail);
  for (const double got : {65504., 1e9})
    EXPECT_EQ(outcome(product(fp16, {65520, 1e-4}, {1, 1}, got)), Outcome::pass);
}

TEST(Verdict, UnreadInputsNeverReachTheOutput) {
  const Tensor poison = constant(fp32, {1, 1}, NAN);
  EXPECT_EQ(outcome(product(fp32, {2}, {3}, 6).set("c", poison)), Outcome::pass);
  EXPECT_EQ(outcome(product(fp32, {NAN}, {3}, 10)
                        .set("alpha", 0)
                        .set("beta", 2)
                        .set("c", constant(fp32, {1, 1}, 5))),
            Outcome::pass);
  EXPECT_EQ(outcome(product(fp32, {}, {}, 4).set("bias", constant(fp32, {1}, 4))), Outcome::pass);
}

TEST(Verdict, HeavyCancellationIsInconclusiveNotAPass) {
  EXPECT_EQ(outcome(product(fp32, {1e10, 0.1, -1e10}, {1.1, 1, 1.1}, 0)), Outcome::inconclusive);
}

TEST(Verdict, EmptyOutputsAreInconclusive) {
  EXPECT_EQ(outcome(reference(Problem("softmax", {{"x", Tensor(fp32, {0, 4})}}))),
            Outcome::inconclusive);
}

TEST(Verdict, ZeroConstantAndNoiseOutputsFail) {
  Random random(3);
  const Problem right =
      reference(Problem("softmax", {{"x", random.normal(fp32, {2, 100000}, 0.1)}}));
  for (const Tensor& y : {Tensor(fp32, {2, 100000}), constant(fp32, {2, 100000}, 1e-5),
                          random.normal(fp32, {2, 100000}, 1e-6, 1e-5)}) {
    EXPECT_EQ(outcome(Problem(right).set("y", y)), Outcome::fail);
  }
}

TEST(Verdict, TheAggregateTestSeesNoiseThatNoElementShows) {
  Random random(4);
  Problem problem = reference(Problem(
      "gemm", {{"a", random.normal(fp32, {64, 512})}, {"b", random.normal(fp32, {512, 64})}}));
  const double typical = check(problem).findings().outputs[0].rms_budget;
  problem.set("d", mapped(problem.tensor("d"), fp32, [&](double x, Index) {
                return x + (random.one_in(2) ? 0.3 : -0.3) * typical;
              }));
  const OutputFindings output = check(problem).findings().outputs[0];
  EXPECT_EQ(output.elements_off, 0);
  EXPECT_GT(output.aggregate_used, 1);
}

TEST(Verdict, OneWrongElementIsFoundAnywhereInALargeOutput) {
  Random random(5);
  const Problem right = reference(attention(random, bf16, 2000, 200));
  ASSERT_EQ(outcome(right), Outcome::pass);
  for (int trial = 0; trial < 4; ++trial) {
    const Tensor o = right.tensor("o").clone();
    const Index index = random.below(o.size());
    o.set(index, o.at(index) + 0.01);
    const OutputFindings output =
        check(Problem(right).set("o", o), {}, {.diagnose = false}).findings().outputs[0];
    EXPECT_EQ(output.elements_off, 1);
    EXPECT_EQ(output.elements, o.size());
    EXPECT_EQ(output.first_off, (Shape{0, index / 64000, index / 32 % 2000, index % 32}));
  }
}

TEST(Verdict, ASampleHoldsTheEdgesAndSeesEveryNanAndUnwrittenRow) {
  Random random(6);
  const Problem right = reference(
      attention(random, fp16, 1000, 1000).set("causal", "top-left").set("window_left", 333));
  const CheckOptions sampled{.diagnose = false, .sample = 0.01};
  const Verdict verdict = check(right, {}, sampled);
  EXPECT_EQ(verdict.outcome(), Outcome::pass);
  EXPECT_LT(verdict.findings().coverage, 0.06);
  for (const auto& [row, value] : {std::pair{0, 1.},
                                   {127, 1.},
                                   {128, 1.},
                                   {333, 1.},
                                   {992, 1.},
                                   {999, 1.},
                                   {701, NAN},
                                   {555, 0.}}) {
    const Tensor o = right.tensor("o").clone();
    for (int c = 0; c < (value == 0 ? 32 : 1); ++c) o.set(row * 32 + c, value);
    EXPECT_EQ(check(Problem(right).set("o", o), {}, sampled).outcome(), Outcome::fail) << row;
  }
}

TEST(Verdict, AnFp64KernelIsSettledByResiduals) {
  Random random(8);
  Problem problem = reference(
      Problem("gemm", {{"a", random.normal(fp64, {4, 50})}, {"b", random.normal(fp64, {50, 4})}}));
  const Verdict verdict = check(problem);
  EXPECT_EQ(verdict.outcome(), Outcome::pass);
  EXPECT_EQ(verdict.findings().outputs[0].settled_by_mpfr, 0);
  problem.tensor("d").set(3, problem.tensor("d").at(3) + 1e-12);
  EXPECT_EQ(outcome(problem), Outcome::fail);
}

TEST(Verdict, APlainToleranceGivesASecondVerdict) {
  const Verdict verdict =
      check(product(fp32, {2}, {3}, 6.001), {}, {.tolerance = Tolerance{.atol = 0.01}});
  EXPECT_EQ(verdict.outcome(), Outcome::fail);
  EXPECT_EQ(verdict.tolerance_outcome(), Outcome::pass);
  EXPECT_EQ(check(product(fp32, {2}, {3}, NAN), {}, {.tolerance = Tolerance{.atol = 1e9}})
                .tolerance_outcome(),
            Outcome::fail);
}

TEST(Contract, AChipBringsItsMatrixUnit) {
  const Problem flushed("gemm", {{"a", constant(fp16, {1, 1}, 0x1p-20)},
                                 {"b", constant(fp16, {1, 1}, 1024)},
                                 {"d", Tensor(fp16, {1, 1})}});
  EXPECT_EQ(outcome(flushed, Contract("", "gfx942")), Outcome::fail);
  EXPECT_NE(outcome(flushed, Contract("", "gfx90a:xnack-")), Outcome::fail);
  EXPECT_THAT(check(flushed, Contract("", "gfx950")).findings().notes,
              Contains(HasSubstr("no published or measured model")));
  EXPECT_EQ(Contract("TF32 + truncated_output").name(), "tf32,truncated-output");
  EXPECT_THROW(Contract("tf33"), BadInput);
}

TEST(Diagnosis, AFewFlushedOutputsAreNotCalledUnwritten) {
  Random random(3);
  const Tensor a =
      filled(bf16, {300, 1}, [&](auto i) { return i == 77 ? 0x1p-124 : 1 + random.below(9); });
  const Tensor b =
      filled(bf16, {1, 300}, [&](auto i) { return i == 5 ? 0x1p-3 : 1 + random.below(9); });
  const Problem problem = reference(Problem("gemm", {{"a", a}, {"b", b}}));
  problem.tensor("d").set(77 * 300 + 5, 0);
  EXPECT_EQ(check(problem).findings().causes.at(0).name, "flush-subnormals");
}

TEST(Diagnosis, SaysSoWhenNothingFits) {
  Random random(9);
  const Problem problem =
      attention(random, bf16, 32, 32).set("o", random.normal(bf16, {1, 2, 32, 32}));
  const Verdict verdict = check(problem);
  EXPECT_TRUE(verdict.causes().empty());
  EXPECT_THAT(verdict.findings().notes, Contains(HasSubstr("no known explanation")));
}

TEST(Reference, TiesBrokenByATermBeyondAnyPrecisionGoTheRightWay) {
  // Two equal keys average to a tie, which a third key, e^-1e12 times as heavy, tips either way.
  for (const auto& [far_value, wanted] : {std::pair{2., 1 + 0x1p-7}, {0., 1.}}) {
    const std::vector<double> k{0, 0, -1e12}, v{1, 1 + 0x1p-7, far_value};
    const Problem problem("sdpa", {{"q", constant(bf16, {1, 1, 1, 1}, 1)},
                                   {"k", Tensor::of(bf16, {1, 1, 3, 1}, k)},
                                   {"v", Tensor::of(bf16, {1, 1, 3, 1}, v)}});
    EXPECT_EQ(reference(problem).tensor("o").at(0), wanted);
  }
  // 259 is a tie that would go up to 260, and GELU takes it just below.
  EXPECT_EQ(
      reference(product(bf16, {259}, {1}, 0).set("activation", "gelu-tanh")).tensor("d").at(0),
      258);
}

TEST(Reference, FollowsZeroStridesAndOffsetsPast32Bits) {
  const Tensor memory(fp16, {(Index{1} << 32) + 8});
  memory.set(1, 1);
  memory.set((Index{1} << 32) + 1, 2);
  const Problem problem("gemm", {{"a", memory.restrided({2, 3}, {Index{1} << 32, 0}, 1)},
                                 {"b", constant(fp16, {3, 1}, 1)}});
  const Tensor d = reference(problem).tensor("d");
  EXPECT_EQ(d.at(0), 3);
  EXPECT_EQ(d.at(1), 6);
}

}  // namespace
}  // namespace ulpwise
