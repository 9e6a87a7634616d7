// Operations from outside the catalogue, whose formulas travel as text.
#include <gmock/gmock.h>
#include <ulpwise/operation.hpp>

#include "cases/example/declared.hpp"
#include "cases/inputs/generate.hpp"
#include "cases/suites/suite_file.hpp"
#include "oracle/catalogue.hpp"
#include "oracle/findings.hpp"

namespace ulpwise {
namespace {

OwnRecipe recipe_of_own(const OwnOperation& operation) {
  return declared_recipe(
      [operation](const std::string& question) { return answer_for(operation, question.c_str()); });
}

using OwnBody = std::function<Value(const Value& x, const Value& ids, const Axis&, const Axis&)>;

OwnOperation operation_with(const OwnBody& body, bool backward = false) {
  OwnOperation operation{
      .name = "mine",
      .sizes = {{"tokens", 3}, {"width", 24, 8}},
      .types = {Type::fp32},
      .inputs = {{"x", "2 tokens width"}, {"ids", "width", Type::int32, "width"}},
      .outputs = {{backward ? "dx" : "y", "2 tokens width"}},
      .formula = [=](const Problem& problem) {
        Formula f(problem);
        const auto [rows, n] = f.rows_and_columns("x");
        f.output("y", body(f.input("x", {rows, n}), f.input("ids", {n}), rows, n), {rows, n});
        return backward ? f.backward() : f;
      }};
  if (backward) operation.inputs.push_back({"dy", "2 tokens width"});
  return operation;
}

TEST(OwnOperation, ItsTextGetsTheVerdictOfItsFormula) {
  // Between them they use every public primitive.
  const std::vector<OwnBody> bodies{
      [](auto x, auto, auto, auto n) {
        return (x * rsqrt(mean(square(x), n) + 0.1)).held_in(Type::bf16, "rounded-before-weight");
      },
      [](auto x, auto, auto, auto) {
        return (x * 9).rounded_to(Type::e4m3).named("the codes") * x;
      },
      [](auto x, auto, auto rows, auto n) {
        return tanh(x - max(x, n)) / sqrt(sum(exp(x), rows)) + erfc(sin(x * pi())) * cos(x);
      },
      [](auto x, auto, auto rows, auto n) {
        return dot(x, sigmoid(x), rows).held_in(Type::fp16) + weighted_sum(abs(x), x, n);
      },
      [](auto x, auto ids, auto, auto n) {
        return gather(x, {{n, ids}}) * where(x < 0.3, x, equal(quotient(position(n), 2), 1));
      },
      [](auto x, auto, auto rows, auto n) {
        return running_sum(x, n).off_by_rounding(x) + log(product(abs(x) + 1, rows));
      },
      [](auto x, auto, auto, auto) {
        return exp(x).with_slope(x, exp(x).held_in(Type::bf16)) * x.without_gradient() +
               (x * 3).or_under("rounded-before-weight", x.held_in(Type::bf16) * 3);
      }};
  for (std::size_t i = 0; i < 2 * bodies.size(); ++i) {
    const OwnOperation operation = operation_with(bodies[i / 2], i % 2 == 1);
    Problem stored = generate(Case({{"op", "mine"}}, recipe_of_own(operation))).problem;
    const std::string& name = operation.outputs[0].name;
    const Tensor output = reference(stored).tensor(name);
    for (std::int64_t j = 0; j < output.size(); ++j) output.set(j, output.at(j) * (1 + 0x1p-22));
    stored.set(name, output);
    const Formula formula = operation.formula(Problem("mine", stored.tensors()));
    for (const Contract& contract : {Contract(), Contract("rounded-before-weight")}) {
      const Verdict got = check(stored, contract, {.diagnose = false}),
                    wanted = check(formula, contract, {.diagnose = false});
      EXPECT_EQ(got.outcome(), wanted.outcome()) << i;
      EXPECT_EQ(got.budget_used(), wanted.budget_used()) << i;
      EXPECT_GT(got.budget_used(), 0) << i;
      EXPECT_EQ(got.findings().outputs[0].rms_budget, wanted.findings().outputs[0].rms_budget) << i;
    }
  }
}

TEST(OwnOperation, ASuiteTriesOnlyTheSizesThatItTakes) {
  const OwnRecipe own = recipe_of_own(operation_with([](auto x, auto ids, auto, auto n) {
    if (n.extent() > 100) throw BadInput("too wide");
    return gather(x, {{n, ids}});
  }));
  std::set<std::int64_t> widths;
  for (const Job& job : jobs_of(load_suite("standard", {}, {own}))) {
    if (job.test_case.op() != "mine") continue;
    widths.insert(job.test_case.integer("width"));
    // A gather has no step to aim at, and the runner leaves such cases out.
    EXPECT_NO_THROW(reference(generate(job.test_case.changed({{"aim", ""}})).problem));
  }
  EXPECT_THAT(widths, testing::ElementsAre(8, 16, 24, 32, 48));
}

TEST(OwnOperation, AMistakeInItIsNamed) {
  const auto refusal = [](const std::function<void(OwnOperation&)>& spoil) -> std::string {
    OwnOperation operation = operation_with([](auto x, auto, auto, auto) { return x; });
    spoil(operation);
    try {
      recipe_of_own(operation);
    } catch (const BadInput& error) {
      return error.what();
    }
    return "";
  };
  using testing::HasSubstr;
  EXPECT_THAT(refusal([](auto& op) {
                op.outputs.push_back({"z", "width"});
              }),
              HasSubstr("'z' must be an output of both"));
  EXPECT_THAT(refusal([](auto& op) { op.outputs[0].shape = "tokens width*2"; }),
              HasSubstr("tensor 'y' has shape"));
  EXPECT_THAT(refusal([](auto& op) { op.inputs[0].shape = "2 token width"; }),
              HasSubstr("'token', which is none of the sizes"));
  EXPECT_THAT(refusal([](auto& op) { op.sizes.push_back({"seed", 4}); }), HasSubstr("is taken"));
  EXPECT_THAT(refusal([](auto& op) { op.name = "softmax"; }), HasSubstr("is a built-in operation"));
}

}  // namespace
}  // namespace ulpwise
