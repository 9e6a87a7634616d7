#include <gtest/gtest.h>

#include "oracle/aiming/aiming.hpp"

namespace ulpwise {
namespace {

using Body = Value (*)(const Value& x, const Axis& n);

bool is_common(Body body, const std::vector<double>& elements) {
  const Shape shape{std::ssize(elements)};
  Formula f(Problem(
      "test", {{"x", Tensor::of(Type::fp32, shape, elements)}, {"y", Tensor(Type::fp32, shape)}}));
  const Axis n = f.axis("n", shape);
  return is_common_ground(f.output("y", body(f.input("x", {n}), n), {n}), {});
}

TEST(CommonGround, EndsWhereSoundKernelsDisagree) {
  const Body held = [](const Value& x, const Axis&) { return x.held_in(Type::fp16) / 8; };
  EXPECT_TRUE(is_common(held, {1, 65000}));
  EXPECT_FALSE(is_common(held, {1, 66000}));

  const Body shifted = [](const Value& x, const Axis& n) { return exp(x - max(x, n)); };
  EXPECT_TRUE(is_common(shifted, {-infinity, -4e6}));
  EXPECT_FALSE(is_common(shifted, {1, 1e9}));

  const Body unit = [](const Value& x, const Axis& n) { return x * rsqrt(dot(x, x, n)); };
  EXPECT_TRUE(is_common(unit, {0, 1}));
  EXPECT_FALSE(is_common(unit, {0, 0}));
  EXPECT_FALSE(is_common(unit, {1, infinity}));

  const Body gated = [](const Value& x, const Axis&) { return x * exp(x); };
  EXPECT_TRUE(is_common(gated, {not_a_number, infinity}));
  EXPECT_FALSE(is_common(gated, {1, -infinity}));

  const Body product = [](const Value& x, const Axis& n) { return running_product(x, n); };
  EXPECT_TRUE(is_common(product, {0x1p-40, 0x1p40, 0x1p40}));
  EXPECT_FALSE(is_common(product, {0x1p-60, 0x1p60, 0x1p60}));

  const Body centred = [](const Value& x, const Axis& n) { return (x - mean(x, n)) * 300; };
  EXPECT_TRUE(is_common(centred, {5, 5}));
  EXPECT_FALSE(is_common(centred, {5}));
  EXPECT_TRUE(is_common(centred, {-1, 0, 1}));
}

}  // namespace
}  // namespace ulpwise
