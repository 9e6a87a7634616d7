#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <ulpwise/oracle.hpp>

#include <cmath>

#include "cases/inputs/generate.hpp"
#include "cases/recipe.hpp"
#include "oracle/problem/vocabulary.hpp"

namespace ulpwise {
namespace {

using testing::UnorderedElementsAre;

TEST(Recipe, EveryOperationHasOneWhoseDefaultsHaveAnAnswer) {
  for (const Vocabulary& vocabulary : vocabularies()) {
    const Case plain({{"op", std::string(vocabulary.name)}});
    EXPECT_EQ(Case(plain.essential_keys()).keys(), plain.keys());
    EXPECT_EQ(plain.changed({}).keys(), plain.keys());
    EXPECT_EQ(check(reference(generate(plain).problem)).outcome(), Outcome::pass)
        << vocabulary.name;
  }
}

TEST(Recipe, ABackwardCaseHasAllGradientsOrThoseNamed) {
  const auto outputs = [](const char* with) {
    return output_names(outline(Case({{"op", "layer-norm-backward"}, {"with", with}})).problem);
  };
  EXPECT_THAT(outputs("weight+bias"), UnorderedElementsAre("dx", "dweight", "dbias"));
  EXPECT_THAT(outputs("weight+bias+dweight"), UnorderedElementsAre("dweight"));
  EXPECT_THROW(outputs("dweight"), BadInput);
}

TEST(Recipe, AnUnreducedLossIsNotTakenForAnUnsetKey) {
  const Case by_row({{"op", "cross-entropy"}, {"rows", "5"}, {"loss_reduction", "None"}});
  const Problem problem = outline(Case(by_row.essential_keys())).problem;
  EXPECT_EQ(problem.text("loss_reduction"), "none");
  EXPECT_EQ(problem.tensor("loss").shape(), Shape{5});
}

TEST(Recipe, ABackwardSoftmaxIsGivenProbabilities) {
  for (const bool log : {false, true}) {
    const Case rows({{"op", "softmax-backward"},
                     {"dtype", "fp64"},
                     {"rows", "2"},
                     {"cols", "37"},
                     {"magnitude", "8"},
                     {"log", log ? "true" : "false"}});
    const Tensor y = generate(rows).problem.tensor("y");
    double sums[2] = {};
    for (int i = 0; i < y.size(); ++i) sums[i / 37] += log ? std::exp(y.at(i)) : y.at(i);
    EXPECT_THAT(sums, testing::Each(testing::DoubleNear(1, 1e-14)));
  }
}

}  // namespace
}  // namespace ulpwise
