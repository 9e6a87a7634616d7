// What a pass speaks for, and when a verdict must be inconclusive instead.
#include <gmock/gmock.h>
#include <omp.h>
#include <sys/wait.h>
#include <unistd.h>

#include "oracle/findings.hpp"
#include "oracle/numbers/format.hpp"
#include "oracle/numbers/mapped.hpp"
#include "tests/oracle/emulations.hpp"

namespace ulpwise {
namespace {

using enum Type;
using testing::Contains;
using testing::HasSubstr;
using Index = std::int64_t;

class Held : public testing::Test {
 protected:
  // In the chosen rows two products of 1e10 cancel.
  Problem cancelling(Index rows, Index columns, const std::function<bool(Index)>& chosen) {
    const Tensor a = filled(fp32, {rows, 8}, [&](Index i) {
      return i % 8 >= 2 ? random.normal() : !chosen(i / 8) ? 0 : i % 8 == 0 ? 1e10 : -1e10;
    });
    const Tensor b = filled(fp32, {8, columns},
                            [&](Index i) { return i < 2 * columns ? 1.1 : random.normal(); });
    return reference(Problem("gemm", {{"a", a}, {"b", b}}));
  }

  // Causal, with the first keys hidden by `hiding`, so that the first rows see none.
  Problem left_padded(Type type, Index padding, double hiding, double spread = 1) {
    constexpr Index length = 48;
    const auto tokens = [&](double by) { return random.normal(type, {1, 1, length, 32}, by); };
    const Tensor bias = filled(type, {length, length}, [&](Index i) {
      return i % length < padding || i % length > i / length ? hiding : 0;
    });
    return Problem(
        "sdpa", {{"q", tokens(spread)}, {"k", tokens(spread)}, {"v", tokens(1)}, {"bias", bias}});
  }

  Random random{21};
};

TEST_F(Held, APassSaysHowMuchWasHeldAndHowTightly) {
  for (const Index rows : {20, 4000}) {
    const Problem problem = reference(Problem("softmax", {{"x", random.normal(bf16, {rows, 32})}}));
    const Findings findings = check(problem).findings();
    EXPECT_EQ(findings.outcome(), Outcome::pass);
    EXPECT_EQ(findings.outputs[0].held_share, 1);
    EXPECT_NEAR(findings.outputs[0].held_to, 0.75 * 0x1p-8, 0.25 * 0x1p-8);
    EXPECT_TRUE(findings.gaps.empty());
  }
}

TEST_F(Held, OneRowThatCouldHoldAnythingIsEnough) {
  for (const auto& [rows, period] : {std::pair{100, 2}, {100, 100}, {5000, 5000}}) {
    for (const Index columns : {1, 40}) {
      const auto chosen = [period = period](Index row) { return row % period == period * 3 / 4; };
      Problem problem = cancelling(rows, columns, chosen);
      problem.set("d", mapped(problem.tensor("d"), fp32,
                              [&](double x, Index i) { return chosen(i / columns) ? x + 50 : x; }));
      const Findings findings = check(problem).findings();
      EXPECT_EQ(findings.outcome(), Outcome::inconclusive) << rows << " " << period;
      EXPECT_THAT(findings.reason(), HasSubstr("largest term: accumulation"));
      EXPECT_DOUBLE_EQ(findings.outputs[0].held_share, 1 - 1.0 / period);
    }
  }
}

TEST_F(Held, EveryOutputIsAsked) {
  const Tensor a = filled(fp32, {2000, 1}, [](Index i) { return i % 2 == 0 ? 1e6 + 0.1 : -1e6; });
  Problem problem = reference(
      Problem("gemm",
              {{"a", a}, {"b", constant(fp32, {1, 3}, 1.1)}, {"bias_grad", Tensor(fp32, {3})}})
          .set("bias_source", "d"));
  problem.tensor("bias_grad").set(1, 500);
  const Findings findings = check(problem).findings();
  EXPECT_EQ(findings.outcome(), Outcome::inconclusive);
  EXPECT_THAT(findings.reason(), HasSubstr("'bias_grad'"));
  EXPECT_EQ(findings.outputs[0].held_share, 1);
}

TEST_F(Held, WhatCancelsAmongWellCheckedValuesStillPasses) {
  const Tensor b =
      filled(fp32, {2, 40}, [&](Index i) { return i % 40 == 7 ? 0.3 : random.normal(); });
  const Tensor a = filled(fp32, {30, 2}, [](Index i) { return i % 2 == 0 ? 0.7 : -0.7; });
  const Findings in_a_row = check(reference(Problem("gemm", {{"a", a}, {"b", b}}))).findings();
  EXPECT_EQ(in_a_row.outcome(), Outcome::pass);
  EXPECT_EQ(in_a_row.outputs[0].held_share, 1);

  const Problem transposed("gemm",
                           {{"a", b.restrided({40, 2}, {1, 40})}, {"b", a.restrided({2, 1}, {})}});
  const Findings alone = check(reference(transposed)).findings();
  EXPECT_EQ(alone.outcome(), Outcome::pass);
  EXPECT_THAT(alone.gaps, Contains(testing::ContainsRegex("^1 of the elements .* barely checked")));
}

TEST_F(Held, AnOutlierChannelNearZeroBlocksNothing) {
  const auto tokens = [&] { return random.normal(bf16, {1, 1, 300, 32}); };
  const Tensor v =
      mapped(tokens(), bf16, [](double x, Index i) { return i % 32 == 3 ? 500 * x : x; });
  const Problem problem("sdpa", {{"q", tokens()}, {"k", tokens()}, {"v", v}});
  const Findings findings = check(reference(problem)).findings();
  EXPECT_EQ(findings.outcome(), Outcome::pass);
  EXPECT_LT(findings.outputs[0].held_share, 1);
}

TEST_F(Held, OneElementThatCouldHoldAnyOfTheOutputsValuesIsEnough) {
  const Tensor b =
      filled(fp32, {2, 250}, [&](Index i) { return i % 250 == 7 ? 1e8 : random.normal(); });
  const Problem problem("gemm",
                        {{"a", Tensor::of(fp32, {1, 2}, std::vector{0.7, -0.7})}, {"b", b}});
  EXPECT_EQ(check(reference(problem)).outcome(), Outcome::inconclusive);
}

TEST_F(Held, NanForNanChecksNothing) {
  for (const double bad : {not_a_number, infinity}) {
    const Tensor a = random.normal(fp32, {20, 8}), b = random.normal(fp32, {8, 8});
    a.set(0, bad);
    const Findings one_row = check(reference(Problem("gemm", {{"a", a}, {"b", b}}))).findings();
    EXPECT_EQ(one_row.outcome(), Outcome::pass);
    EXPECT_EQ(one_row.outputs[0].held_share, 0.95);
    EXPECT_THAT(one_row.gaps, Contains(HasSubstr("NaN or infinite")));
    const Problem all = reference(Problem("gemm", {{"a", constant(fp32, {20, 8}, bad)}, {"b", b}}));
    EXPECT_EQ(check(all).outcome(), Outcome::inconclusive);
  }
  const Problem nans = reference(Problem("softmax", {{"x", constant(fp32, {2, 8}, NAN)}}));
  const Verdict verdict = check(nans, {}, {.tolerance = Tolerance{.atol = 1}});
  EXPECT_EQ(verdict.outcome(), Outcome::inconclusive);
  EXPECT_EQ(verdict.tolerance_outcome(), Outcome::inconclusive);
}

TEST_F(Held, RowsThatABiasHidesWholeAreUncheckedAndCostNoMpfr) {
  for (const Type type : {fp16, bf16, fp32}) {
    const double lowest = -format_of(type).max_finite;
    const Problem problem =
        reference(left_padded(type, 30, lowest).set("lse", Tensor(fp32, {1, 1, 48})));
    const Tensor precise = reference(problem, Precision::mpfr).tensor("o");
    for (Index i = 0; i < precise.size(); ++i) ASSERT_EQ(problem.tensor("o").at(i), precise.at(i));
    problem.tensor("o").set(5, 100);
    const Verdict verdict = check(problem, {}, {.tolerance = Tolerance{0.02, 0.02}});
    EXPECT_EQ(verdict.outcome(), Outcome::pass);
    EXPECT_EQ(verdict.tolerance_outcome(), Outcome::pass);
    EXPECT_THAT(verdict.findings().notes, Contains(HasSubstr("30 of the rows of 'o'")));
    for (const OutputFindings& output : verdict.findings().outputs) {
      EXPECT_EQ(output.held_share, 18.0 / 48);
      EXPECT_EQ(output.settled_by_mpfr, 0);
    }
    for (const auto& [index, value] : {std::pair{5, not_a_number}, {30 * 32, 100.}}) {
      const Tensor o = problem.tensor("o").clone();
      o.set(index, value);
      EXPECT_EQ(check(Problem(problem).set("o", o)).outcome(), Outcome::fail);
    }
    EXPECT_EQ(check(reference(left_padded(type, 48, lowest))).outcome(), Outcome::inconclusive);
  }
  EXPECT_EQ(check(reference(left_padded(fp32, 3, -1e9))).outcome(), Outcome::inconclusive);
}

TEST_F(Held, RowsThatAMaskHidesWholeAreReported) {
  const Tensor x =
      filled(fp32, {4, 8}, [&](Index i) { return i < 24 ? -infinity : random.normal(); });
  for (const Problem& problem : {left_padded(bf16, 3, -infinity), Problem("softmax", {{"x", x}})}) {
    const Findings findings = check(reference(problem)).findings();
    EXPECT_EQ(findings.outcome(), Outcome::pass);
    EXPECT_THAT(findings.notes, Contains(testing::ContainsRegex("^3 of the rows .* fully masked")));
    EXPECT_TRUE(findings.gaps.empty());
  }
}

TEST_F(Held, EagerFp16AttentionWithLeftPaddingPassesUnderItsClause) {
  for (const double spread : {1., 4.}) {
    const Problem problem =
        emulate_attention(left_padded(fp16, 9, -65504, spread), {.scores = fp16});
    EXPECT_EQ(check(problem, Contract("16-bit-scores")).outcome(), Outcome::pass);
  }
}

TEST_F(Held, AToleranceSkipsTheTailOfPackedTensors) {
  const auto tokens = [&] { return random.normal(fp16, {12, 2, 8}); };
  const Tensor offsets = Tensor::of(int32, {3}, std::vector{0., 4., 9.});
  const Problem problem = reference(Problem("sdpa", {{"q", tokens()},
                                                     {"k", tokens()},
                                                     {"v", tokens()},
                                                     {"q_offsets", offsets},
                                                     {"kv_offsets", offsets}}));
  const CheckOptions both{.tolerance = Tolerance{0.01, 0.01}};
  problem.tensor("o").set(9 * 16, 777);
  problem.tensor("o").set(10 * 16, NAN);
  EXPECT_EQ(check(problem, {}, both).outcome(), Outcome::pass);
  EXPECT_EQ(check(problem, {}, both).tolerance_outcome(), Outcome::pass);
  problem.tensor("o").set(9 * 16 - 1, 777);
  EXPECT_EQ(check(problem, {}, both).tolerance_outcome(), Outcome::fail);
}

TEST(Fork, AChildChecksAfterItsParentHas) {
  omp_set_num_threads(2);
  const Problem problem = reference(Problem("softmax", {{"x", Random(1).normal(fp32, {64, 64})}}));
  ASSERT_EQ(check(problem).outcome(), Outcome::pass);
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    _exit(check(problem).outcome() == Outcome::pass ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace ulpwise
