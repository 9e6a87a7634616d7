// A kernel under GoogleTest, in two ways. This one runs on the CPU; for a GPU, link
// ulpwise::suite_hip or ulpwise::suite_cuda, and launch() gets device pointers and a stream.
#include <ulpwise/gtest.hpp>

#include <algorithm>
#include <cmath>

namespace {

using ulpwise::Tensor;
using ulpwise::Type;

void softmax_row(const float* x, float* y, std::int64_t n) {
  const float max = *std::max_element(x, x + n);
  float sum = 0;
  for (std::int64_t j = 0; j < n; ++j) sum += std::exp(x[j] - max);
  for (std::int64_t j = 0; j < n; ++j) y[j] = std::exp(x[j] - max) / sum;
}

TEST(Softmax, OnOwnBuffers) {
  const float x[] = {0.5F, -1, 3, 2};
  float y[4];
  softmax_row(x, y, 4);
  EXPECT_TRUE(
      ulpwise::passes(ulpwise::Problem("softmax", {{"x", Tensor::view(Type::fp32, {4}, x)},
                                                   {"y", Tensor::view(Type::fp32, {4}, y)}})));
}

class MySoftmax : public ulpwise::Kernel {
 public:
  std::optional<std::string> declines(const ulpwise::Call& call) const override {
    const ulpwise::Problem& problem = call.problem;
    for (const auto& [name, tensor] : problem.tensors()) {
      if (tensor.type() != Type::fp32 || !tensor.is_row_major()) return "it takes packed fp32";
    }
    const bool plain =
        !problem.flag("log") && problem.number("alpha") == 1 && problem.number("beta") == 0;
    if (!plain || problem.integer("axis") != -1) return "it is a plain softmax over the last axis";
    return std::nullopt;
  }

  void launch(const ulpwise::Call& call, void* /*workspace*/, void* /*stream*/) override {
    const Tensor &x = call.problem.tensor("x"), &y = call.problem.tensor("y");
    for (std::int64_t first = 0; first < x.size(); first += x.shape().back()) {
      softmax_row(reinterpret_cast<const float*>(x.data()) + first,
                  reinterpret_cast<float*>(y.data()) + first, x.shape().back());
    }
  }
};

ULPWISE_SUITE_TESTS(Smoke, "smoke", "softmax", MySoftmax);

}  // namespace
