// Each quick path, against the slow one that it stands in for.
#include <gmock/gmock.h>

#include "oracle/budget/sum.hpp"
#include "oracle/judge/judge.hpp"
#include "oracle/numbers/mapped.hpp"
#include "oracle/numbers/store.hpp"
#include "tests/support/random_problems.hpp"

namespace ulpwise {
namespace {

using enum Type;
using Index = std::int64_t;

TEST(Store, AgreesWithRoundingOneAtATimeAndLeavesTheDoubtfulOpen) {
  Random random(1);
  for (const Type type : {fp32, tf32, fp16, bf16, e4m3, e5m2, e4m3fnuz, e5m2fnuz, e2m3, e2m1}) {
    const Format& format = format_of(type);
    std::vector<double> values{0, -0., NAN, INFINITY, 1e300, -1e-320}, radii(values.size());
    while (values.size() < 4000) {
      const double exponent =
          random.fraction() * (std::log2(format.max_finite) + 3 - std::log2(format.min_positive));
      const double any = random.among({-0.25, 0.25}) * format.min_positive * std::exp2(exponent);
      const double step = format.ulp(any);
      values.push_back(random.one_in(3) ? (std::floor(any / step) + 0.5) * step : any);
      radii.push_back(random.among({0., 0., 1e-9, 0.1}) * step);
    }
    const Tensor stored(type, {2 * std::ssize(values)});
    const std::vector<Index> open = store_certain(stored, 1, 2, values, radii);
    EXPECT_LT(open.size(), values.size() * 2 / 3) << name_of(type);
    for (Index j = 0; j < std::ssize(values); ++j) {
      ASSERT_EQ(stored.code_at(2 * j), 0);
      if (std::binary_search(open.begin(), open.end(), j)) continue;
      const double value = values[j] == 0 ? 0 : values[j];
      for (const double end : {value - radii[j], value + radii[j]})
        ASSERT_EQ(stored.code_at(2 * j + 1), encode(type, end)) << name_of(type) << " " << end;
    }
  }
}

// Small integers, so that every order of summing gives the same.
template <typename T>
void expect_plain_product(Index rows, Index columns, Index depth, Product form) {
  Random random(rows + columns + depth);
  const auto any = [&](Index height, Index width) {
    return MatrixOf<T>(height, width, 0).mapped([&](T) { return random.among({-3, -1, 2, 5}); });
  };
  const bool is_transposed = form >= Product::assign_transposed;
  const MatrixOf<T> a = any(rows, depth),
                    b = is_transposed ? any(columns, depth) : any(depth, columns);
  const MatrixOf<T> before = any(rows + 1, columns), out = before.copy();
  multiply(a, b, out.panel({0, rows}), form);
  for (Index i = 0; i <= rows; ++i) {
    for (Index j = 0; j < columns; ++j) {
      T sum =
          form == Product::add || form == Product::add_transposed || i == rows ? before(i, j) : 0;
      for (Index k = 0; k < depth && i < rows; ++k)
        sum += a(i, k) * (is_transposed ? b(j, k) : b(k, j));
      ASSERT_EQ(out(i, j), sum) << rows << " x " << columns << " x " << depth;
    }
  }
}

TEST(Product, IsThePlainSumAtEveryEdgeOfAStrip) {
  for (const Product form :
       {Product::assign, Product::add, Product::assign_transposed, Product::add_transposed}) {
    for (const Index rows : {1, 4, 6, 13}) {
      for (const Index columns : {3, 16, 32, 43, 64, 131}) {
        for (const Index depth : {0, 5, 128, 259}) {
          expect_plain_product<double>(rows, columns, depth, form);
          expect_plain_product<float>(rows, columns, depth, form);
        }
      }
    }
  }
}

TEST(Product, FollowsTheExtremesOfItsSums) {
  Random random(1);
  const auto whole = [&](Index rows, Index columns) {
    return Matrix(rows, columns, 0).mapped([&](double) { return random.below(7) - 3; });
  };
  for (const auto& [rows, columns, depth] : {std::array{1, 3, 5}, {13, 43, 259}, {6, 32, 128}}) {
    const Matrix sum(rows, columns, 0), lowest(rows, columns, 0), highest(rows, columns, 0);
    const Matrix least(rows, columns, 0), most(rows, columns, 0);
    for (int segment = 0; segment < 4; ++segment) {
      multiply(whole(rows, depth), whole(depth, columns), sum, Product::add,
               {lowest.data(), highest.data()});
      for (Index n = 0; n < sum.size(); ++n) {
        ASSERT_EQ(lowest.data()[n], least.data()[n] = std::min(least.data()[n], sum.data()[n]));
        ASSERT_EQ(highest.data()[n], most.data()[n] = std::max(most.data()[n], sum.data()[n]));
      }
    }
  }
}

TEST(Reference, WhatUnderflowsFp64KeepsItsSign) {
  const Tensor x = Tensor::of(fp32, {1, 6}, std::vector{-3000., -800., -40., -5., 0., 9.});
  std::vector<Problem> problems{Problem("softmax", {{"x", x}})};
  for (const char* activation : {"gelu-tanh", "gelu-erf", "silu", "sigmoid"}) {
    for (const double scale : {1., -2.}) {
      problems.push_back(Problem("gemm", {{"a", constant(fp32, {1, 1}, 1)}, {"b", x}})
                             .set("activation", activation)
                             .set("d_scale", constant(fp32, {}, scale)));
    }
  }
  for (const Problem& problem : problems) {
    const Tensor quick = outputs_of(reference(problem)).begin()->second;
    const Tensor precise = outputs_of(reference(problem, Precision::mpfr)).begin()->second;
    EXPECT_EQ(quick.at(0), 0);
    for (Index j = 0; j < x.size(); ++j) EXPECT_EQ(quick.code_at(j), precise.code_at(j)) << j;
  }
}

TEST(Reference, SkippingMaskedTilesChangesNothing) {
  constexpr Index length = 700;
  Random random(6);
  const auto normal = [&] { return random.normal(bf16, {1, 1, length, 8}); };
  const Problem plain("sdpa", {{"q", normal()}, {"k", normal()}, {"v", normal()}});
  const Tensor band = filled(boolean, {length, length}, [](Index i) {
    return i % length <= i / length && i % length >= i / length - 150;
  });
  const Problem got = reference(Problem(plain).set("mask", band));
  const Problem wanted =
      reference(Problem(plain).set("causal", "top-left").set("window_left", 150));
  for (Index i = 0; i < length * 8; ++i)
    ASSERT_EQ(got.tensor("o").code_at(i), wanted.tensor("o").code_at(i)) << i;
}

TEST(Tile, ARowGetsAboutTheSameBudgetAloneAsWithOthers) {
  Random random(2);
  const auto tokens = [&] { return random.normal(bf16, {1, 2, 300, 16}); };
  for (const Problem& problem :
       {reference(Problem("gemm", {{"a", random.normal(fp16, {400, 50})},
                                   {"b", random.normal(fp16, {50, 150})}})),
        reference(Problem("sdpa", {{"q", tokens()}, {"k", tokens()}, {"v", tokens()}},
                          {{"window_left", "70"}}))}) {
    const auto operation = make_operation(problem, {});
    const Patch together = operation->evaluate(0).front(), apart = operation->evaluate(0).front();
    apart.prepare(std::vector<Index>{1, 7, 8, 30});
    for (const Index i : {1, 7, 8, 30, 19}) {
      for (Index j = 0; j < apart.lines[i].count; ++j) {
        const Expectation wanted = together.expect(i, j), got = apart.expect(i, j);
        ASSERT_NEAR(got.exact.value, wanted.exact.value, 1e-9 * wanted.budget.limit(6));
        ASSERT_NEAR(got.budget.limit(6) / wanted.budget.limit(6), 1, 0.01) << problem.op();
      }
    }
  }
}

class Survey : public testing::TestWithParam<std::string> {
 protected:
  static constexpr Index columns = 64;

  // With `change` applied to every so many rows.
  Problem spoilt(Index period, const std::function<double(double)>& change) const {
    Random random(4);
    const auto normal = [&](Index rows) { return random.normal(fp16, {1, 1, rows, columns}); };
    Problem problem = reference(
        GetParam() == "softmax" ? Problem("softmax", {{"x", normal(6000)}})
        : GetParam() == "gemm"
            ? Problem("gemm", {{"a", random.normal(fp16, {6000, 300})},
                               {"b", random.normal(fp16, {300, columns})}})
            : Problem("sdpa", {{"q", normal(6000)}, {"k", normal(90)}, {"v", normal(90)}}));
    const auto [name, output] = *outputs_of(problem).begin();
    return problem.set(name, mapped(output, fp16, [&](double x, Index i) {
                         return i / columns % period == 0 ? change(x) : x;
                       }));
  }

  static Findings in_full(const Problem& problem, const Contract& contract = {}) {
    std::set<Index> lines;
    for (Index row = 0; row < 6000; ++row)
      lines.insert(key_of_line(outputs_of(problem).begin()->first, row * columns));
    return judge(problem, contract, {.only_lines = &lines}).findings;
  }

  static bool is_estimated(const Findings& findings) {
    return testing::Value(findings.notes, testing::Contains(testing::HasSubstr("estimates")));
  }
};

TEST_P(Survey, AWideFailureIsCountedNearlyRightAndSaysSo) {
  const Problem problem = spoilt(1, [](double x) { return 1.03 * x; });
  const Findings quick = judge(problem, {}).findings;
  const OutputFindings got = quick.outputs[0], wanted = in_full(problem).outputs[0];
  EXPECT_EQ(quick.outcome(), Outcome::fail);
  EXPECT_TRUE(is_estimated(quick));
  EXPECT_EQ(got.elements, wanted.elements);
  EXPECT_NEAR(got.elements_off, wanted.elements_off, 0.05 * wanted.elements_off);
  EXPECT_NEAR(got.element_used, wanted.element_used, 0.2 * wanted.element_used);
  EXPECT_NEAR(got.max_error, wanted.max_error, 1e-12);
}

TEST_P(Survey, NansAndTheirRowsAreExact) {
  const Problem problem = spoilt(2, [](double) { return NAN; });
  const OutputFindings got = judge(problem, {}).findings.outputs[0];
  EXPECT_EQ(got.elements_off, 3000 * columns);
  EXPECT_EQ(got.wrong_class, 3000 * columns);
  EXPECT_EQ(got.last_off,
            GetParam() == "gemm" ? (Shape{5998, columns - 1}) : (Shape{0, 0, 5998, columns - 1}));
}

TEST_P(Survey, ANarrowFailureIsCountedExactly) {
  const Problem problem = spoilt(10, [](double x) { return 1.01 * x; });
  const Findings quick = judge(problem, {}).findings;
  EXPECT_FALSE(is_estimated(quick));
  EXPECT_GT(quick.outputs[0].elements_off, 0);
  // Which roundings are alike is counted among the rows that are computed together.
  const auto all = static_cast<double>(in_full(problem).outputs[0].elements_off);
  EXPECT_NEAR(static_cast<double>(quick.outputs[0].elements_off), all, all / 2000);
}

TEST_P(Survey, APassNeverRestsOnOne) {
  Random random(5);
  Problem problem = spoilt(1, [](double x) { return x; });
  const auto [name, output] = *outputs_of(problem).begin();
  for (Index i = 0; i < output.size(); ++i)
    output.set(i, output.at(i) * (1 + random.among({-0x1p-9, 0x1p-9})));
  const Contract loose(GetParam() == "gemm" ? "bf16-partials" : "16-bit-sum");
  ASSERT_TRUE(is_estimated(judge(problem, {}).findings));
  const Findings quick = judge(problem, loose).findings;
  EXPECT_EQ(quick.outcome(), Outcome::pass);
  EXPECT_FALSE(is_estimated(quick));
  // The worst element may pass on its floor, and so report no share.
  const double used = in_full(problem, loose).outputs[0].element_used;
  EXPECT_NEAR(quick.outputs[0].element_used, used, 0.03 * used);
}

TEST(NanSurvey, ANanThatIsRightIsNotCounted) {
  Random random(8);
  const Tensor x =
      filled(fp16, {6000, 64}, [&](Index i) { return i % 128 == 0 ? NAN : random.normal(); });
  Problem problem = reference(Problem("softmax", {{"x", x}}));
  problem.set("y", mapped(problem.tensor("y"), fp16, [](double y, Index) { return 2 * y; }));
  EXPECT_EQ(judge(problem, {}).findings.outputs[0].elements_off, 3000 * 64);
}

TEST(NanSurvey, ScoresThatOverflowLeaveNoDoubtThatANanIsWrong) {
  Random random(9);
  const Tensor huge =
      filled(bf16, {1, 1, 1600, 128}, [&](Index) { return 1e30 * random.normal(); });
  const Tensor nans = constant(bf16, huge.shape(), NAN);
  const Tensors inputs{{"q", huge}, {"k", huge}, {"v", huge}};
  for (const Problem& problem :
       {Problem("sdpa", inputs).set("o", nans),
        Problem("sdpa-backward", inputs).set("do", huge).set("dk", nans)}) {
    const Findings findings = judge(resolve(problem), {}).findings;
    EXPECT_THAT(findings.notes, testing::Contains(testing::HasSubstr("estimates")));
    EXPECT_EQ(findings.outputs[0].wrong_class, nans.size());
  }
}

TEST(GemmSurvey, KnowsWhichColumnsAreOffAcrossItsTiles) {
  Random random(6);
  Problem problem = reference(Problem(
      "gemm", {{"a", random.normal(fp16, {500, 300})}, {"b", random.normal(fp16, {300, 700})}}));
  const Tensor d = problem.tensor("d");
  problem.set("d", mapped(d, fp16, [](double x, Index i) { return i % 700 % 8 == 3 ? x + 1 : x; }));
  const Judgement judgement = judge(problem, {});
  EXPECT_THAT(judgement.findings.notes, testing::Contains(testing::HasSubstr("estimates")));
  EXPECT_EQ(judgement.findings.outputs[0].elements_off, 500 * 88);
  for (Index column = 0; column < 700; ++column)
    ASSERT_EQ(judgement.places_off[0][1][column], column % 8 == 3) << column;
}

TEST(GemmSurvey, CountsWhatIsOffWhereSumsAreExact) {
  Random random(7);
  const auto whole = [&](const Shape& shape) {
    return filled(fp16, shape, [&](Index) { return random.below(7) - 3; });
  };
  Problem problem = reference(Problem("gemm", {{"a", whole({500, 30})}, {"b", whole({30, 700})}}));
  problem.set("d", mapped(problem.tensor("d"), fp16,
                          [](double x, Index i) { return i % 5 == 0 ? x + 1 : x; }));
  const Findings findings = judge(problem, {}).findings;
  EXPECT_THAT(findings.notes, testing::Contains(testing::HasSubstr("estimates")));
  EXPECT_EQ(findings.outputs[0].elements_off, 500 * 700 / 5);
}

INSTANTIATE_TEST_SUITE_P(Oracle, Survey, testing::Values("sdpa", "softmax", "gemm"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace ulpwise
