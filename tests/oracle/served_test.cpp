// Integer, quantised and grouped GEMMs: what their budgets admit, and what is refused.
#include <gmock/gmock.h>
#include <ulpwise/error.hpp>
#include <ulpwise/formula.hpp>

#include <cmath>

#include "oracle/catalogue.hpp"
#include "oracle/findings.hpp"
#include "tests/oracle/emulations.hpp"

namespace ulpwise {
namespace {

using enum Type;
using Index = std::int64_t;
using testing::HasSubstr;

Outcome outcome_under(const char* clauses, const Problem& problem) {
  return check(problem, Contract(clauses), {.diagnose = false}).outcome();
}

TEST(IntegerGemm, IsHeldBitForBitPastWhatFp32Holds) {
  Random random(1);
  const auto large = [&](Index) { return 200 + random.below(56); };
  const Problem problem = reference(Problem("gemm", {{"a", filled(uint8, {4, 3000}, large)},
                                                     {"b", filled(uint8, {3000, 4}, large)},
                                                     {"d", Tensor(int32, {4, 4})}}));
  const Tensor& d = problem.tensor("d");
  ASSERT_GT(d.at(5), 0x1p27);
  EXPECT_EQ(outcome_under("", problem), Outcome::pass);
  d.set(5, d.at(5) + 1);
  EXPECT_EQ(outcome_under("", problem), Outcome::fail);
}

TEST(IntegerGemm, OutputsRoundToEvenAndSaturate) {
  Problem problem("gemm", {{"a", constant(int8, {1, 1}, 3)},
                           {"b", Tensor::of(int8, {1, 5}, std::vector{1., 3., -3., 127., -128.})}});
  problem.set("alpha", 0.5);
  const auto outcome = [&](const std::vector<double>& d) {
    return outcome_under("", problem.set("d", Tensor::of(int8, {1, 5}, d)));
  };
  EXPECT_EQ(outcome({2, 4, -4, 127, -128}), Outcome::pass);
  EXPECT_EQ(outcome({2, 5, -5, 127, -128}), Outcome::fail);  // Ties away from zero.
  EXPECT_EQ(outcome({1, 4, -4, 127, -128}), Outcome::fail);  // Truncated.
  EXPECT_EQ(outcome({2, 4, -4, -66, 64}), Outcome::fail);    // Wrapped.
}

TEST(WeightsOnly, RoundingTheScaledWeightNeedsItsClauseAndNoMore) {
  Random random(2);
  constexpr Index k = 512, n = 48;
  for (const double mean : {0., 1.}) {
    const Tensor a = random.normal(fp16, {16, k}, 1, mean);
    const Tensor b = filled(uint4, {k, n}, [&](Index) { return random.below(16); });
    const Tensor scale = filled(fp16, {k / 128, n}, [&](Index) { return 1 + random.fraction(); });
    const auto rounding_to = [&](Type type) {
      const Tensor weights = filled(
          type, {k, n}, [&](Index i) { return (b.at(i) - 7) * scale.at(i / n / 128 * n + i % n); });
      return emulate_gemm(a, weights, {.result = fp16})
          .set("b", b)
          .set("b_scale", scale)
          .set("b_zero", constant(uint4, {}, 7))
          .set("scale_block", 128);
    };
    EXPECT_EQ(outcome_under("", rounding_to(fp32)), Outcome::pass);
    EXPECT_EQ(outcome_under("", rounding_to(fp16)), Outcome::fail);
    EXPECT_EQ(outcome_under("dequantised-operands", rounding_to(fp16)), Outcome::pass);
    EXPECT_EQ(outcome_under("dequantised-operands", rounding_to(bf16)), Outcome::fail);
  }
}

// Hopper's fp8 unit cuts 32 products and the sum so far to 13 fraction bits of the largest.
Problem with_short_accumulator(const Tensor& a, const Tensor& b, Index interval) {
  const Index depth = a.shape()[1], n = b.shape()[1];
  const auto cut = [](double x, double largest) {
    if (largest == 0) return 0.0;
    const double step = std::ldexp(1.0, std::ilogb(largest) - 13);
    return std::trunc(x / step) * step;
  };
  const Tensor d = filled(fp32, {a.shape()[0], n}, [&](Index index) {
    float total = 0;
    double sum = 0;
    for (Index first = 0; first < depth; first += 32) {
      std::vector terms{sum};
      for (Index k = first; k < first + 32; ++k)
        terms.push_back(a.at(index / n * depth + k) * b.at(k * n + index % n));
      const double largest = std::abs(std::ranges::max(terms, {}, [](double x) { return x * x; }));
      sum = 0;
      for (const double term : terms) sum += cut(term, largest);
      sum = cut(sum, sum);
      if ((first + 32) % interval == 0) total += static_cast<float>(std::exchange(sum, 0));
    }
    return total;
  });
  return Problem("gemm", {{"a", a}, {"b", b}, {"d", d}});
}

TEST(ShortAccumulator, OneThatIsPromotedIsHeldMuchTighter) {
  Random random(3);
  constexpr Index k = 8192;
  for (const double mean : {0., 0.2, 1.}) {
    const Tensor a = random.normal(e4m3, {4, k}, 1, mean), b = random.normal(e4m3, {k, 6}, 1, mean);
    const Problem promoted = with_short_accumulator(a, b, 128);
    const Problem never = with_short_accumulator(a, b, k);
    EXPECT_EQ(outcome_under("promoted-fp8-accumulator", promoted), Outcome::pass) << mean;
    EXPECT_EQ(outcome_under("promoted-fp8-accumulator", never), Outcome::fail) << mean;
    EXPECT_EQ(outcome_under("promoted-fp8-accumulator-1024", with_short_accumulator(a, b, 1024)),
              Outcome::pass);
    EXPECT_NE(outcome_under("hopper-fp8-accumulator", never), Outcome::fail) << mean;
    const auto budget = [&](const char* clause) {
      return check(promoted, Contract(clause)).findings().outputs[0].rms_budget;
    };
    EXPECT_LT(20 * budget("promoted-fp8-accumulator"), budget("hopper-fp8-accumulator")) << mean;
    EXPECT_EQ(check(formula_of(resolve(promoted)), Contract("promoted-fp8-accumulator")).outcome(),
              Outcome::pass);
  }
}

TEST(ServedGemm, AWrongShapeIsRefusedWithThoseThatFit) {
  const Problem plain("gemm", {{"a", Tensor(e4m3, {6, 300})},
                               {"b", Tensor(e4m3, {300, 200})},
                               {"d", Tensor(bf16, {6, 200})}});
  const auto refusal = [](const Problem& problem) -> std::string {
    try {
      check(problem);
    } catch (const BadInput& error) {
      return error.what();
    }
    return "";
  };
  for (const char* name : {"b_scale", "b_zero"}) {
    EXPECT_THAT(refusal(Problem(plain)
                            .set(name, Tensor(fp32, {2, 3}))
                            .set("scale_block", 128)
                            .set("scale_block_n", 128)),
                testing::AllOf(HasSubstr("a scalar"), HasSubstr("[200]"), HasSubstr("[3, 2]")));
  }
  const auto with_offsets = [&](const std::vector<double>& offsets) {
    return refusal(Problem(plain)
                       .set("b", Tensor(e4m3, {3, 300, 200}))
                       .set("m_offsets", Tensor::of(int32, {std::ssize(offsets)}, offsets)));
  };
  EXPECT_EQ(with_offsets({0, 2, 2, 6}), "");
  EXPECT_THAT(with_offsets({2, 2, 6}), HasSubstr("[4]"));
  EXPECT_THAT(with_offsets({0, 3, 2, 6}), HasSubstr("decreases"));
  EXPECT_THAT(with_offsets({0, 2, 2, 7}), HasSubstr("M = 6"));
  EXPECT_THAT(refusal(Problem(plain)
                          .set("d", Tensor(e4m3, {6, 200}))
                          .set("d_block", 128)
                          .set("d_block_scale", Tensor(fp32, {6, 1}))),
              HasSubstr("[6, 2]"));
}

}  // namespace
}  // namespace ulpwise
