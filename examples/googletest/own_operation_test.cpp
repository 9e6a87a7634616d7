// The same two ways, for an operation of your own.
#include <ulpwise/gtest.hpp>

#include <cmath>

#include "../fused/operation.hpp"

namespace {

using ulpwise::Tensor;
using ulpwise::Type;

// Tensor's accessors take any type and strides.
void normalise(const ulpwise::Problem& problem) {
  const Tensor &x = problem.tensor("x"), &y = problem.tensor("y");
  const std::int64_t n = x.shape().back();
  for (std::int64_t first = 0; first < x.size(); first += n) {
    double sum = 0;
    for (std::int64_t j = 0; j < n; ++j) sum += x.at(first + j) * x.at(first + j);
    const double factor = 1 / std::sqrt(sum / static_cast<double>(n) + problem.number("eps")) /
                          problem.tensor("scale").at(0);
    for (std::int64_t j = 0; j < n; ++j)
      y.set(first + j, x.at(first + j) * factor * problem.tensor("weight").at(j),
            {.saturate = true});
  }
}

TEST(RmsNormFp8, OnOwnBuffers) {
  const float x[] = {0.5F, -1, 3, 2}, weight[] = {1, 2, -1, 0.25F}, scale = 0.01F;
  const ulpwise::Problem problem("mine",
                                 {{"x", Tensor::view(Type::fp32, {1, 4}, x)},
                                  {"weight", Tensor::view(Type::fp32, {4}, weight)},
                                  {"scale", Tensor::view(Type::fp32, {}, &scale)},
                                  {"y", Tensor(Type::e4m3, {1, 4})}},
                                 {{"eps", "1e-5"}});
  EXPECT_FALSE(ulpwise::passes(rms_norm_fp8_formula(problem)));
  normalise(problem);
  EXPECT_TRUE(ulpwise::passes(rms_norm_fp8_formula(problem)));
}

class MyRmsNorm : public ulpwise::Kernel {
 public:
  std::optional<std::string> declines(const ulpwise::Call& /*call*/) const override { return {}; }
  void launch(const ulpwise::Call& call, void* /*workspace*/, void* /*stream*/) override {
    normalise(call.problem);
  }
};

ULPWISE_SUITE_TESTS(Fused, "smoke", rms_norm_fp8, MyRmsNorm);

}  // namespace
