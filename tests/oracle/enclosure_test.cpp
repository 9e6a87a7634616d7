// Seeded properties of the oracles, against the plain one.
#include <gtest/gtest.h>
#include <omp.h>

#include <cstring>

#include "oracle/catalogue.hpp"
#include "oracle/findings.hpp"
#include "oracle/numbers/row_math.hpp"
#include "tests/support/plain_oracle.hpp"
#include "tests/support/random_problems.hpp"

namespace ulpwise {
namespace {

constexpr int seeds = 400;

bool encloses(Bounded enclosure, const plain::Big& exact) {
  if (std::isinf(enclosure.radius)) return true;
  if (!std::isfinite(enclosure.value)) return enclosure.value == exact.to_double();
  return std::abs((exact - enclosure.value).to_double()) <= enclosure.safe_radius() + 0x1p-900;
}

template <typename Visit>
void for_each_element(const Problem& problem, const Contract& contract, Visit visit) {
  const auto operation = make_operation(problem, {.contract = contract});
  for (std::int64_t block = 0; block < operation->block_count(); ++block) {
    for (const Patch& patch : operation->evaluate(block)) {
      for (std::int64_t i = 0; i < std::ssize(patch.lines); ++i) {
        for (std::int64_t j = 0; j < patch.lines[i].count; ++j) visit(patch, i, j);
      }
    }
  }
}

class EachOp : public testing::TestWithParam<std::string> {};

TEST_P(EachOp, BothEnclosuresHoldTheMpfrValueAndAreTight) {
  std::int64_t elements = 0, tight = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    const Problem problem = random_problem(GetParam(), seed);
    const plain::Outputs exact = plain::outputs_of(problem);
    std::int64_t unseen = 0;
    for (const auto& [name, values] : exact) unseen += std::ssize(values);
    for_each_element(problem, {}, [&](const Patch& patch, std::int64_t i, std::int64_t j) {
      const plain::Big& wanted = exact.at(std::string(patch.output))[patch.lines[i].index(j)];
      const Bounded careful = patch.expect(i, j).exact;
      EXPECT_TRUE(encloses(careful, wanted)) << "seed " << seed << " " << patch.output << " "
                                             << careful.value << " " << wanted.to_double();
      const Bounded quick =
          patch.estimate ? Bounded{patch.estimate().value(i, j), patch.estimate().radius(i, j)}
                         : careful;
      EXPECT_TRUE(encloses(quick, wanted)) << "seed " << seed << " " << patch.output << " "
                                           << quick.value << " " << wanted.to_double();
      ++elements;
      --unseen;
      tight += std::max(careful.radius, quick.radius) < 1e-9 ? 1 : 0;
    });
    ASSERT_EQ(unseen, 0) << "seed " << seed;
  }
  EXPECT_GT(elements, 2000);
  EXPECT_GT(tight, 0.99 * elements);
}

TEST_P(EachOp, ReferenceEqualsMpfrRoundingBitForBit) {
  for (int seed = 0; seed < seeds; ++seed) {
    const Problem problem = random_problem(GetParam(), seed);
    const Problem golden = reference(problem, seed % 4 == 0 ? Precision::mpfr : Precision::fp64);
    for (const auto& [name, values] : plain::outputs_of(problem)) {
      const Tensor& got = golden.tensor(name);
      for (std::int64_t i = 0; i < got.size(); ++i) {
        // The plain oracle leaves a little noise where terms cancel exactly.
        const double wanted = std::abs(values[i].to_double()) < 0x1p-900 && got.at(i) == 0
                                  ? got.at(i)
                                  : plain::rounded(values[i], got.type());
        ASSERT_EQ(got.code_at(i), encode(got.type(), wanted, {.saturate = problem.has("d_block")}))
            << "seed " << seed << " " << name << i << " " << got.at(i) << " " << wanted;
      }
    }
    ASSERT_NE(check(golden).outcome(), Outcome::fail) << "seed " << seed;
  }
}

TEST_P(EachOp, AFloorIsNeverAboveItsBudget) {
  for (int seed = 0; seed < seeds; ++seed) {
    const Contract contract(Random(seed).among(
        {"", "", "tf32", "bf16-accumulator", "truncated-probabilities", "16-bit-scores",
         "rounded-exponentials", "dequantised-operands", "promoted-fp8-accumulator-32"}));
    for_each_element(random_problem(GetParam(), seed), contract,
                     [&](const Patch& patch, std::int64_t i, std::int64_t j) {
                       const Expectation expected = patch.expect(i, j);
                       ASSERT_GE(expected.budget.limit(6), 0) << "seed " << seed;
                       if (!patch.estimate || patch.estimate().floor.size() == 0 ||
                           !std::isfinite(expected.exact.value))
                         return;
                       EXPECT_LE(patch.estimate().floor(i, j), expected.budget.limit(6))
                           << "seed " << seed << " " << patch.output;
                     });
  }
}

TEST_P(EachOp, AnFp32ReferenceIsNearButNotEqual) {
  std::int64_t different = 0;
  for (int seed = 0; seed < seeds / 4; ++seed) {
    const Problem problem = random_problem(GetParam(), seed);
    const Problem usual = reference(problem, Precision::fp32);
    for (const auto& [name, values] : plain::outputs_of(problem)) {
      for (std::size_t i = 0; i < values.size() && usual.tensor(name).type() == Type::fp64; ++i) {
        const double got = usual.tensor(name).at(i), exact = values[i].to_double();
        if (got == exact) continue;
        ASSERT_NEAR(got, exact, 1e-4 * (1 + std::abs(exact))) << "seed " << seed;
        different += std::abs(got - exact) > 1e-10 ? 1 : 0;
      }
    }
  }
  EXPECT_GT(different, 10);
}

INSTANTIATE_TEST_SUITE_P(Oracle, EachOp,
                         testing::Values("sdpa", "sdpa-merge", "softmax", "softmax-backward",
                                         "gemm", "served-gemm"),
                         [](const auto& info) { return std::to_string(info.index); });

TEST(Oracle, GivesTheSameBitsAtAnyThreadCount) {
  Random random(1);
  const auto normal = [&](const Shape& shape) { return random.normal(Type::fp32, shape); };
  const Shape heads{1, 2, 300, 72}, long_row{1, 1, 9000, 8};
  for (const Problem& problem :
       {Problem("sdpa", {{"q", normal(heads)}, {"k", normal(heads)}, {"v", normal(heads)}}),
        Problem("sdpa",
                {{"q", normal({1, 1, 2, 8})}, {"k", normal(long_row)}, {"v", normal(long_row)}}),
        Problem("softmax", {{"x", normal({300, 333})}}),
        Problem("gemm", {{"a", normal({300, 333})}, {"b", normal({333, 290})}})}) {
    std::vector<std::vector<double>> seen;
    for (const int threads : {1, 2, 5}) {
      omp_set_num_threads(threads);
      const Verdict verdict = check(reference(problem, Precision::fp32));
      const OutputFindings& output = verdict.findings().outputs[0];
      seen.push_back({output.rms_error, output.rms_budget, output.max_error, output.gain,
                      verdict.budget_used()});
      EXPECT_GT(output.rms_error, 0);
      EXPECT_EQ(seen.back(), seen.front()) << problem.op();
    }
  }
}

TEST(Exponential, IsWithinEightRoundoffsOverItsWholeRange) {
  plain::Big::bits = 128;
  Random random(2);
  std::vector<double> x(50000);
  for (double& value : x) value = -random.fraction() * random.among({1e-9, 1., 30., 700.});
  std::vector<double> y = x;
  exponentiate(y, 0);
  for (std::size_t i = 0; i < x.size(); ++i) {
    ASSERT_LE(std::abs((y[i] / plain::apply(mpfr_exp, x[i]) - 1).to_double()), 8 * fp64_roundoff)
        << x[i];
  }
  std::vector<double> edges{0, -infinity, -701, not_a_number};
  EXPECT_TRUE(std::isnan(exponentiate(edges, 0)));
  EXPECT_EQ(std::vector(edges.begin(), edges.end() - 1), (std::vector<double>{1, 0, 0}));
  plain::Big::bits = 1024;
}

}  // namespace
}  // namespace ulpwise
