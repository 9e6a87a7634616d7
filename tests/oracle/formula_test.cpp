// The formula engine, on formulas of the tests' own.
#include <gmock/gmock.h>
#include <ulpwise/formula.hpp>

#include "oracle/catalogue.hpp"
#include "oracle/findings.hpp"
#include "oracle/formula/evaluator.hpp"
#include "oracle/formula/library.hpp"
#include "oracle/formula/operation.hpp"
#include "oracle/numbers/correct_rounding.hpp"
#include "oracle/numbers/interval.hpp"
#include "tests/support/patches.hpp"
#include "tests/support/random_problems.hpp"

namespace ulpwise {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;
using Expectations = std::map<std::string, std::map<std::int64_t, Expectation>>;

Expectations expectations_of(const Operation& operation) {
  Expectations all;
  for_each_patch(operation, [&](const Patch& patch) {
    for (const auto [i, j] : cells_of(patch)) {
      const Expectation expected = all[std::string(patch.output)][patch.lines[i].index(j)] =
          patch.expect(i, j);
      if (!std::isfinite(expected.exact.value)) continue;
      EXPECT_LE(patch.estimate().floor(i, j), expected.budget.limit(6) * (1 + 1e-9));
    }
  });
  return all;
}

using Body = std::function<Value(const Value& x, const Axis& rows, const Axis& n)>;

// y, of x's shape, as `body` of x.
Formula formula_with(const Tensor& x, const Body& body, Type type = Type::fp32) {
  Formula f(Problem("test", {{"x", x}, {"y", Tensor(type, x.shape())}}));
  const auto [rows, n] = f.rows_and_columns("x");
  return f.output("y", body(f.input("x", {rows, n}), rows, n), {rows, n});
}

Budget budget_of(const Formula& formula, std::int64_t index = 0, const Contract& contract = {}) {
  return expectations_of(*make_operation(formula, {.contract = contract}))["y"][index].budget;
}

// Between them they use every primitive.
std::vector<Body> smooth_bodies() {
  return {
      [](auto x, auto, auto n) { return x * rsqrt(mean(square(x), n) + 0.1); },
      [](auto x, auto, auto n) { return x - Exponentials(x, n).log_sum(); },
      [](auto x, auto rows, auto n) { return tanh(x - mean(x, n)) / sqrt(sum(square(x), rows)); },
      [](auto x, auto, auto) { return activation("gelu-erf", x) * activation("gelu-tanh", -x); },
      [](auto x, auto, auto n) { return sin(x * pi()) + cos(max(x, n)) * sigmoid(abs(x)); },
      [](auto x, auto rows, auto n) { return dot(x, exp(-square(x)), rows) * dot(x, x, n); },
      [](auto x, auto, auto n) {
        const Value reversed = static_cast<double>(n.extent() - 1) - position(n);
        return x * gather(exp(x), {{n, reversed}}) + gather(x, {{n, quotient(position(n), 2)}});
      },
      [](auto x, auto, auto n) {
        return weighted_sum(where(0 < x, x, 0), log(square(x) + 1), n) + x;
      },
      [](auto x, auto, auto n) {
        return running_sum(sigmoid(x), n) * running_product(1 + tanh(x) / 64, n);
      },
      [](auto x, auto rows, auto n) {
        const Value by_pair = scatter_add(dot(x, x, rows), quotient(position(n), 2), n, rows);
        return x * product(1 + sigmoid(x) / 64, n) + by_pair;
      },
  };
}

TEST(Formula, ItsRadiusHoldsTheMpfrValueAndIsTight) {
  Random random(1);
  for (const Body& body : smooth_bodies()) {
    for (const double scale : {1e-3, 1., 30.}) {
      Tensor x = random.normal(Type::fp32, {3, 7});
      for (std::int64_t i = 0; i < x.size(); ++i) x.set(i, scale * x.at(i));
      const Question question = formula_with(x, body);
      const auto operation = make_operation(question, {});
      const PreciseOracle precise = precise_formula_of(question).oracle(512);
      Expectations all = expectations_of(*operation);
      ASSERT_EQ(all["y"].size(), 21);
      for (const auto& [index, expected] : all["y"]) {
        const Settled exact = settled(precise("y", index), 1e-40).value_or(Settled{not_a_number});
        EXPECT_LE(std::abs((exact.high - expected.exact.value) + exact.low),
                  expected.exact.safe_radius());
        EXPECT_LE(expected.exact.radius, 1e-11 * (1 + std::abs(exact.high)));
      }
    }
  }
}

TEST(Formula, ItsResidualsHoldTheMpfrValueToFarUnderAnUlp) {
  Random random(4);
  int tight = 0, all = 0;
  for (const Body& body : smooth_bodies()) {
    const Formula formula = formula_with(random.normal(Type::fp64, {3, 7}), body, Type::fp64);
    const engine::Program program(formula, {});
    const engine::Result& y = program.result("y");
    const engine::Box& box = program.whole();
    const engine::Plan plan = program.plan(y.step, y.axes, box, 1 << 20);
    const auto made = engine::Evaluator(program, engine::Wanted::residuals, {plan}).run(plan, box);
    const auto value = box.dense(made.value, y.axes), residual = box.dense(made.residual, y.axes),
               radius = box.dense(made.radius, y.axes);
    const PreciseOracle precise = precise_formula_of(formula).oracle(512);
    for (std::int64_t i = 0; i < 21; ++i, ++all) {
      const Settled exact = settled(precise("y", i), 1e-40).value_or(Settled{not_a_number});
      EXPECT_LE(std::abs((exact.high - value.data[i]) + exact.low - residual.data[i]),
                radius.data[i] + 1e-30);
      tight += radius.data[i] < 0x1p-57 * std::abs(exact.high) ? 1 : 0;
    }
  }
  EXPECT_GT(tight, all / 2);
}

TEST(Formula, RopesBackwardPassIsTheTransposeOfItsForwardPass) {
  Random random(5);
  for (const char* pairs : {"halves", "adjacent"}) {
    const Shape shape{1, 2, 5, 8};
    const Tensor x = random.normal(Type::fp64, shape), dy = random.normal(Type::fp64, shape);
    const Tensor cos = random.normal(Type::fp64, {5, 3}), sin = random.normal(Type::fp64, {5, 3});
    const auto turned = [&](const char* op, const char* from, const Tensor& input, const char* to) {
      return reference(Problem(op, {{from, input}, {"cos", cos}, {"sin", sin}}, {{"pairs", pairs}}))
          .tensor(to);
    };
    const Tensor y = turned("rope", "x", x, "y"), dx = turned("rope-backward", "dy", dy, "dx");
    double difference = 0;
    for (std::int64_t i = 0; i < x.size(); ++i)
      difference += y.at(i) * dy.at(i) - x.at(i) * dx.at(i);
    EXPECT_NEAR(difference, 0, 1e-12);
  }
}

TEST(Formula, InFp32AsWrittenItPassesAndSlightlyOffItFails) {
  Random random(2);
  for (const Body& body : smooth_bodies()) {
    const Formula formula = formula_with(random.normal(Type::fp32, {70, 90}), body);
    const Tensor y = formula.problem().tensor("y"), plain = outputs_in_fp32(formula).at("y");
    for (std::int64_t i = 0; i < y.size(); ++i) y.set(i, plain.at(i));
    const Verdict sound = check(formula);
    EXPECT_EQ(sound.outcome(), Outcome::pass) << sound.findings().reason();
    EXPECT_GT(sound.findings().outputs[0].rms_error, 0);
    for (std::int64_t i = 0; i < y.size(); ++i) y.set(i, plain.at(i) * (1 + 1e-4));
    EXPECT_EQ(check(formula).outcome(), Outcome::fail);
  }
}

TEST(Formula, ItsGradientIsTheSlopeOfItsValue) {
  Random random(3);
  for (const Body& body : smooth_bodies()) {
    const Tensor x = random.normal(Type::fp64, {3, 5}), dy = random.normal(Type::fp64, {3, 5});
    Formula f(Problem("test", {{"x", x}, {"dy", dy}}));
    const auto [rows, n] = f.rows_and_columns("x");
    f.output("y", body(f.input("x", {rows, n}), rows, n), {rows, n});
    const Tensor dx = reference(f.backward()).tensor("dx");
    const auto objective = [&](std::int64_t index, double value) {
      const double before = x.at(index);
      x.set(index, value);
      const Tensor y = reference(f).tensor("y");
      x.set(index, before);
      double total = 0;
      for (std::int64_t i = 0; i < y.size(); ++i) total += y.at(i) * dy.at(i);
      return total;
    };
    for (std::int64_t i = 0; i < x.size(); i += 2) {
      const double slope = (objective(i, x.at(i) + 1e-6) - objective(i, x.at(i) - 1e-6)) / 2e-6;
      EXPECT_NEAR(dx.at(i), slope, 1e-6 * (1 + std::abs(slope)));
    }
  }
}

TEST(Formula, ASharedErrorCancelsWhereItsValueDoes) {
  const Tensor x = Random(4).normal(Type::fp32, {1, 64});
  const auto softmax = [](Type shift_type) -> Body {
    return [=](auto x, auto, auto n) {
      const Value e = exp(x - max(x, n).held_in(shift_type));
      return e / sum(e, n);
    };
  };
  const double plain = budget_of(formula_with(x, softmax(Type::fp32))).sigma();
  EXPECT_LT(budget_of(formula_with(x, softmax(Type::fp16))).sigma(), 1.05 * plain);
}

TEST(Formula, ASharedErrorMovesAWholeRowAndSoItsSum) {
  const Tensor x = Random(5).normal(Type::fp32, {1, 1024});
  const Budget shared = budget_of(formula_with(
      x, [](auto x, auto, auto n) { return sum(exp(x) / sum(exp(x), n).held_in(Type::bf16), n); }));
  const Budget separate = budget_of(formula_with(x, [](auto x, auto, auto n) {
    return sum((exp(x) / sum(exp(x), n)).held_in(Type::bf16), n);
  }));
  EXPECT_NEAR(shared.limit(6), 0x1p-8, 0x1p-13);
  EXPECT_LT(separate.sigma(), shared.sigma() / 10);
}

TEST(Formula, EqualOperandsRoundAlike) {
  const Body body = [](auto x, auto, auto n) { return mean((x / 3).held_in(Type::bf16), n); };
  const Formula formula =
      formula_with(Tensor::of(Type::fp32, {2, 4096}, std::vector(8192, 1.0)), body);
  const Tensor y = formula.problem().tensor("y");
  for (std::int64_t i = 0; i < y.size(); ++i) y.set(i, round_to(Type::bf16, 1. / 3));
  EXPECT_EQ(check(formula).outcome(), Outcome::pass);
  for (std::int64_t i = 0; i < y.size(); ++i) y.set(i, 1.006 / 3);
  EXPECT_EQ(check(formula).outcome(), Outcome::fail);
}

TEST(Formula, ExactArithmeticHasNoBudget) {
  const Tensor x = Tensor::of(Type::bf16, {1, 3}, std::vector{1., 2., -5.});
  const Body body = [](auto x, auto, auto n) { return dot(x, x, n) * x + 1; };
  EXPECT_EQ(budget_of(formula_with(x, body)).limit(6), 0);
}

TEST(Formula, AnErrorThatReachesAStepCountsTheWholeStep) {
  const Tensor x = Tensor::of(Type::fp32, {1, 2}, std::vector{3., 4.});
  const Body body = [](auto x, auto, auto) { return where(x / 3 * 0.1 < 0.1, 5, 7); };
  EXPECT_GE(budget_of(formula_with(x, body), 0).limit(6), 2);
  EXPECT_EQ(budget_of(formula_with(x, body), 1).limit(6), 0);
}

TEST(Formula, ClausesAndEditsChangeOnlyTheirCopy) {
  const Tensor x = Random(6).normal(Type::fp32, {1, 8});
  const Formula formula = formula_with(x, [](auto x, auto, auto) {
    return exp(x).held_in(Type::bf16, "rounded-exponentials").named("growth") * 2;
  });
  const Contract weaker("rounded-exponentials");
  EXPECT_GT(budget_of(formula, 0, weaker).sigma(), 1000 * budget_of(formula).sigma());
  const auto judged = make_operation(formula, {.contract = weaker});
  EXPECT_STREQ(expectations_of(*judged)["y"][0].budget.largest_term(), "rounding in growth");

  const Formula rounded = formula.edited("growth", [](auto v) { return v.rounded_to(Type::bf16); });
  EXPECT_EQ(reference(rounded).tensor("y").at(3), 2 * round_to(Type::bf16, std::exp(x.at(3))));
  EXPECT_EQ(reference(formula).tensor("y").at(3), round_to(Type::fp32, 2 * std::exp(x.at(3))));
}

TEST(Formula, ATailOfAnySmallnessBreaksATie) {
  const Tensor x = Tensor::of(Type::fp32, {1, 2}, std::vector{-1e30, -2e30});
  for (const double sign : {1., -1.}) {
    const Body body = [=](auto x, auto, auto n) {
      return (1 + 0x1p-8) + sign * sum(exp(x) * (1 - 5 * position(n)), n);
    };
    EXPECT_EQ(reference(formula_with(x, body, Type::bf16)).tensor("y").at(0),
              sign > 0 ? 1 + 0x1p-7 : 1);
  }
}

// Too large for one tile, so the rows' sums are kept while the columns' are taken.
TEST(Formula, SumsOverBothAxesComeOutRightInTiles) {
  const Tensor x = Random(7).normal(Type::fp32, {300, 200});
  const Tensor y = reference(formula_with(x, [](auto x, auto rows, auto n) {
                     return sum(x / sum(square(x), n), rows) + mean(max(x, n), rows);
                   })).tensor("y");
  std::vector<double> wanted(200);
  for (std::int64_t i = 0; i < 300; ++i) {
    double squares = 0, most = -infinity;
    for (std::int64_t j = 0; j < 200; ++j) {
      squares += x.at(i * 200 + j) * x.at(i * 200 + j);
      most = std::max(most, x.at(i * 200 + j));
    }
    for (std::int64_t j = 0; j < 200; ++j) wanted[j] += x.at(i * 200 + j) / squares + most / 300;
  }
  for (std::int64_t i = 0; i < y.size(); i += 37) EXPECT_NEAR(y.at(i), wanted[i % 200], 2e-7);
}

TEST(Formula, WhatIsMalformedOrTooLargeIsRefusedByName) {
  const Tensor x(Type::fp32, {2, 3});
  const auto refuses = [&](const Body& body, const char* words) {
    EXPECT_THAT([&] { check(formula_with(x, body)); }, ThrowsMessage<BadInput>(HasSubstr(words)));
  };
  refuses([](auto x, auto, auto n) { return gather(x, {{n, x}}); }, "whole numbers, which 'x'");
  refuses([](auto x, auto, auto n) { return gather(x, {{n, 3}}); }, "outside the 3 columns of 'x'");
  refuses([](auto x, auto, auto) { return x.held_in(Type::bf16, "fast"); }, "clause 'fast'");
  refuses([](auto x, auto, auto) { return x + position(Formula(Problem("other")).axis("t", {5})); },
          "different formulas");
  refuses(
      [](auto x, auto, auto) {
        while (true) x = -x;
        return x;
      },
      "more than a million steps");

  Formula f(Problem("test", {{"x", x}, {"y", Tensor(Type::fp32, {3, 2})}}));
  const auto [rows, n] = f.rows_and_columns("x");
  const Value value = f.input("x", {rows, n});
  const auto says = [](const char* words) { return ThrowsMessage<BadInput>(HasSubstr(words)); };
  EXPECT_THAT([&] { check(f); }, says("no output"));
  EXPECT_THAT(([&, n = n] { f.output("y", value, {n}); }), says("lacks axis rows"));
  const Value far = position(f.axis("i", {1 << 25}));
  EXPECT_THAT([&] { (far + position(f.axis("j", {1 << 25}))); }, says("limit of 2^40"));
  EXPECT_THAT(([&, rows = rows, n = n] {
                check(f.output("y", value, {rows, n}));
              }),
              says("'y' has shape [3, 2]"));
}

}  // namespace
}  // namespace ulpwise
