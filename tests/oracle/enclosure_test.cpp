// Seeded properties of the oracles, against the plain one.
#include <gtest/gtest.h>
#include <omp.h>

#include <cstring>

#include "oracle/budget/clauses.hpp"
#include "oracle/catalogue.hpp"
#include "oracle/findings.hpp"
#include "oracle/judge/refinement.hpp"
#include "oracle/numbers/row_math.hpp"
#include "tests/support/patches.hpp"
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
void for_each_element(const Problem& problem, const Evaluation& evaluation, Visit visit) {
  for_each_patch(*make_operation(problem, evaluation), [&](const Patch& patch) {
    for (const auto [i, j] : cells_of(patch)) visit(patch, i, j);
  });
}

// Returns how many floors are at least a tenth of their budgets.
std::int64_t expect_floors_under_budgets(const Problem& problem, const Contract& contract,
                                         int seed) {
  std::int64_t useful = 0;
  for_each_element(
      problem, {.contract = contract}, [&](const Patch& patch, std::int64_t i, std::int64_t j) {
        const Expectation expected = patch.expect(i, j);
        const double limit = expected.budget.limit(6), floor = patch.estimate().floor(i, j);
        ASSERT_GE(limit, 0) << "seed " << seed;
        if (!std::isfinite(expected.exact.value)) return;
        ASSERT_LE(floor, limit) << "seed " << seed << " " << patch.output << " " << contract.name();
        useful += floor > limit / 10 ? 1 : 0;
      });
  return useful;
}

class EachOp : public testing::TestWithParam<std::string> {};

TEST_P(EachOp, BothEnclosuresHoldTheMpfrValueAndAreTight) {
  std::int64_t elements = 0, tight = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    const Problem problem = random_problem(GetParam(), seed);
    const plain::Outputs exact = plain::outputs_of(problem);
    std::int64_t unseen = 0;
    for (const auto& [name, values] : exact) unseen += std::ssize(values);
    for_each_element(
        problem, {.budgets = false}, [&](const Patch& patch, std::int64_t i, std::int64_t j) {
          const plain::Big& wanted = exact.at(std::string(patch.output))[patch.lines[i].index(j)];
          const Bounded careful = patch.expect(i, j).exact;
          EXPECT_TRUE(encloses(careful, wanted)) << "seed " << seed << " " << patch.output << " "
                                                 << careful.value << " " << wanted.to_double();
          const Bounded quick{patch.estimate().value(i, j), patch.estimate().radius(i, j)};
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
  std::int64_t useful = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    const Contract contract(seed % 3 == 0 ? "" : all_clauses()[seed % all_clauses().size()].name);
    useful += expect_floors_under_budgets(random_problem(GetParam(), seed), contract, seed);
  }
  EXPECT_GT(useful, 1000);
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

// Scores of about `scale`, over several tiles of keys. Some keys are equal, so rows have ties.
Problem peaked_attention(int seed, double scale) {
  Random random(seed);
  const Type type = random.among({Type::bf16, Type::fp16, Type::fp32});
  const Tensor distinct = random.normal(type, {300, 8});
  const Tensor k =
      filled(type, {1, 1, 700, 8}, [&](std::int64_t i) { return distinct.at(i % 2400); });
  Problem problem("sdpa", {{"q", random.normal(type, {1, 1, 6, 8})},
                           {"k", k},
                           {"v", random.normal(type, {1, 1, 700, 3})},
                           {"lse", Tensor(Type::fp32, {1, 1, 6})}});
  if (random.one_in(3)) problem.set("bias", random.normal(type, {6, 700}));
  if (random.one_in(3)) problem.set("sinks", constant(Type::fp32, {1}, 8 * scale));
  return reference(problem.set("scale", scale));
}

TEST(PeakedAttention, IsEnclosedAtAnyScale) {
  for (int seed = 0; seed < 30; ++seed) {
    const Problem problem = peaked_attention(seed, 1.1 * std::pow(10, 1 + seed % 15));
    const plain::Outputs exact = plain::outputs_of(problem);
    for_each_element(
        problem, {.budgets = false}, [&](const Patch& patch, std::int64_t i, std::int64_t j) {
          const plain::Big& wanted = exact.at(std::string(patch.output))[patch.lines[i].index(j)];
          EXPECT_TRUE(encloses(patch.expect(i, j).exact, wanted)) << seed;
          EXPECT_TRUE(
              encloses({patch.estimate().value(i, j), patch.estimate().radius(i, j)}, wanted))
              << seed;
        });
    EXPECT_NE(check(problem).outcome(), Outcome::fail) << seed;
    expect_floors_under_budgets(
        problem, Contract(Random(seed).among({"", "", "tf32", "16-bit-scores"})), seed);
  }
}

TEST(RepeatedKeys, FloorsStayUnderTheirBudgets) {
  std::int64_t useful = 0;
  for (int seed = 0; seed < 60; ++seed) {
    Random random(seed);
    const Type type = random.among({Type::bf16, Type::fp16, Type::fp32});
    const auto repeated = [&](std::int64_t width) {
      const Tensor few = random.normal(type, {random.among({1, 2, 5}), width});
      return filled(type, {1, 1, 500, width},
                    [&](std::int64_t i) { return few.at(i % few.size()); });
    };
    Problem problem(
        "sdpa",
        {{"q", random.normal(type, {1, 1, 70, 8})}, {"k", repeated(8)}, {"v", repeated(3)}});
    problem.set("scale", random.among({1e-3, 0.3, 5.})).set("causal", "bottom-right");
    if (random.one_in(3)) problem.set("sinks", constant(Type::fp32, {1}, 1));
    if (random.one_in(3)) problem.set("softcap", 2);
    if (random.one_in(3))
      problem.set("mask",
                  filled(Type::boolean, {70, 500}, [&](auto) { return !random.one_in(4); }));
    if (random.one_in(3))
      problem.set("bias", filled(type, {1, 500}, [&](auto) {
                    return random.among({0., -1.5, -1e4});
                  }));
    useful += expect_floors_under_budgets(reference(problem), {}, seed);
  }
  EXPECT_GT(useful, 1000);
}

// Each column of V is zero but for one key in eight, so most outputs are tiny beside their column.
TEST(PeakedAttention, TinyOutputsGetFloorsUnderTheirBudgets) {
  std::int64_t useful = 0;
  for (int seed = 0; seed < 8; ++seed) {
    Random random(seed);
    const Type type = random.among({Type::bf16, Type::bf16, Type::fp16, Type::fp32});
    const Tensor v = filled(type, {1, 1, 600, 8}, [&](std::int64_t i) {
      return i / 8 % 8 == i % 8 ? random.normal() : 0;
    });
    Problem problem("sdpa", {{"q", random.normal(type, {1, 1, 520, 8})},
                             {"k", random.normal(type, {1, 1, 600, 8})},
                             {"v", v},
                             {"o", Tensor(type, {1, 1, 520, 8})}});
    problem.set("scale", random.among({15., 200.})).set("causal", "bottom-right");
    if (random.one_in(3)) problem.set("bias", random.normal(type, {520, 600}));
    if (random.one_in(3)) problem.set("sinks", constant(Type::fp32, {1}, 30));
    useful += expect_floors_under_budgets(resolve(problem), {}, seed);
  }
  EXPECT_GT(useful, 800);
}

TEST(PeakedAttention, HugeScoresNeedNoMpfr) {
  const Tensor serial =
      filled(Type::bf16, {1, 1, 600, 64}, [](std::int64_t i) { return 50.0 * i; });
  const Tensor o = filled(Type::bf16, serial.shape(),
                          [&](std::int64_t i) { return 1.005 * serial.at(599 * 64 + i % 64); });
  const Problem problem("sdpa", {{"q", serial}, {"k", serial}, {"v", serial}, {"o", o}},
                        {{"scale", "0.1"}});
  EXPECT_EQ(check(problem, {}, {.diagnose = false}).findings().outputs[0].settled_by_mpfr, 0);
}

// Several tiles of keys, in all 53 bits.
Problem long_fp64_attention(int seed) {
  Random random(seed);
  const auto normal = [&](const Shape& shape) { return random.normal(Type::fp64, shape); };
  Problem problem("sdpa", {{"q", normal({1, 1, 70, 5})},
                           {"k", normal({1, 1, 300, 5})},
                           {"v", normal({1, 1, 300, 2})},
                           {"o", normal({1, 1, 70, 2})},
                           {"lse", normal({1, 1, 70})}});
  problem.set("scale", random.among({0.3, -1.7, 300.1})).set("causal", "bottom-right");
  if (random.one_in(2)) problem.set("bias", normal({70, 300}));
  if (random.one_in(2)) problem.set("window_left", "170");
  if (random.one_in(2)) problem.set("alibi_slopes", normal({1}));
  if (random.one_in(2)) problem.set("sinks", normal({1}));
  return resolve(problem);
}

Problem long_fp64(const std::string& op, int seed) {
  if (op == "sdpa") return long_fp64_attention(seed);
  Random random(seed);
  const auto wide = [&](const Shape& shape) {
    const double size = random.among({1e-20, 1., 1., 30.});
    return filled(Type::fp64, shape, [&](auto) { return size * random.normal() / 3; });
  };
  if (op == "softmax")
    return resolve(Problem(op, {{"x", wide({2, 700})}, {"y", wide({2, 700})}},
                           {{"log", seed % 2 == 0 ? "true" : "false"}}));
  return resolve(Problem(
      op,
      {{"a", wide({9, 300})}, {"b", wide({300, 40})}, {"c", wide({9, 40})}, {"d", wide({9, 40})}},
      {{"alpha", "0.01"}, {"beta", "-0.07"}}));
}

class RefinedRows : public testing::TestWithParam<std::string> {};

TEST_P(RefinedRows, HoldTheMpfrValueToAFractionOfAnUlp) {
  std::int64_t elements = 0, tight = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    const Problem problem =
        seed < 8 ? long_fp64(GetParam(), seed) : random_problem(GetParam(), seed);
    const plain::Outputs exact = plain::outputs_of(problem);
    const RefinedFormula formula(formula_of(problem));
    Refinement refinement(formula);
    std::vector<Refined> line;
    for_each_element(
        problem, {.budgets = false}, [&](const Patch& patch, std::int64_t i, std::int64_t j) {
          if (i == 0 && j == 0) refinement.turn_to(patch);
          if (j == 0) line = refinement.of_line(patch.lines[i]);
          const auto [value, radius] = line[j];
          const plain::Big& wanted = exact.at(std::string(patch.output))[patch.lines[i].index(j)];
          if (std::isinf(value.high) && value.high == wanted.to_double()) return;
          ASSERT_LE(std::abs((wanted - value.high - value.low).to_double()), radius)
              << seed << patch.output;
          ++elements;
          tight += radius < 0x1p-55 * (1 + std::abs(value.high)) ? 1 : 0;
        });
  }
  EXPECT_GT(elements, 3000);
  EXPECT_GT(tight, 0.9 * elements);
}

INSTANTIATE_TEST_SUITE_P(Oracle, RefinedRows, testing::Values("sdpa", "softmax", "gemm"),
                         [](const auto& info) { return info.param; });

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
