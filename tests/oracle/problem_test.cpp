#include <gmock/gmock.h>

#include "oracle/findings.hpp"
#include "tests/support/tensors.hpp"

namespace ulpwise {
namespace {

using enum Type;
using testing::IsSupersetOf;

Problem attention(Keys keys = {}) {
  return Problem("sdpa",
                 {{"q", Tensor(bf16, {1, 2, 3, 4})},
                  {"k", Tensor(bf16, {1, 2, 5, 4})},
                  {"v", Tensor(bf16, {1, 2, 5, 4})},
                  {"o", Tensor(bf16, {1, 2, 3, 4})}},
                 std::move(keys));
}

Problem gemm(Keys keys = {}) {
  return Problem(
      "gemm",
      {{"a", Tensor(fp16, {2, 3})}, {"b", Tensor(fp16, {3, 4})}, {"d", Tensor(fp16, {2, 4})}},
      std::move(keys));
}

Tensor indices(Shape shape, const std::vector<double>& values) {
  return Tensor::of(int32, std::move(shape), values);
}

void expect_refusal(const Problem& problem, const std::string& words) {
  EXPECT_THAT([&] { check(problem); }, testing::ThrowsMessage<BadInput>(testing::HasSubstr(words)));
}

TEST(Conventions, FlashAttention2ShiftsItsLseUnderCausalAlibi) {
  Random random(2);
  const Tensor slopes(fp32, {1});
  slopes.set(0, 0.25);
  // Bottom-right, row i has its diagonal at key i + 4.
  const Problem call("sdpa",
                     {{"q", random.normal(bf16, {1, 5, 1, 16})},
                      {"k", random.normal(bf16, {1, 9, 1, 16})},
                      {"v", random.normal(bf16, {1, 9, 1, 16})},
                      {"alibi_slopes", slopes},
                      {"o", Tensor(bf16, {1, 5, 1, 16})},
                      {"lse", Tensor(fp32, {1, 1, 5})}},
                     {{"causal", "true"}});
  const auto under = [&](const char* library, const Tensors& tensors) {
    return Problem("sdpa", tensors, call.keys()).set("convention", library);
  };
  const Problem plain = reference(under("ck", call.tensors()));
  const Problem shifted = reference(under("flash-attention-2", call.tensors()));
  for (int row = 0; row < 5; ++row)
    EXPECT_NEAR(shifted.tensor("lse").at(row) - plain.tensor("lse").at(row), 0.25 * (row + 4),
                1e-6);
  EXPECT_EQ(check(under("flash-attention-2", shifted.tensors())).outcome(), Outcome::pass);
  EXPECT_EQ(check(under("flash-attention-2", plain.tensors())).outcome(), Outcome::fail);
  EXPECT_THAT(check(under("ck", shifted.tensors())).findings().notes,
              testing::Contains(testing::HasSubstr("alibi_shifts_lse=true")));
  EXPECT_FALSE(resolve(under("flash-attention-2", call.tensors()).set("causal", "false"))
                   .has("alibi_shifts_lse"));

  // The backward kernel is given that LSE, and takes the shift off again.
  const Tensor gradient = random.normal(bf16, {1, 5, 1, 16});
  const auto backward = [&](const Problem& forward) {
    return reference(Problem("sdpa-backward", forward.tensors(), forward.keys())
                         .set("do", gradient)
                         .set("dq", Tensor(fp32, gradient.shape())));
  };
  EXPECT_EQ(check(backward(shifted).set("dq", backward(plain).tensor("dq"))).outcome(),
            Outcome::pass);
}

TEST(Conventions, ResolveToPlainKeys) {
  const auto under = [](const char* name) {
    return resolve(attention({{"convention", name}, {"causal", "true"}, {"window_left", "4"}}))
        .keys();
  };
  EXPECT_THAT(under("flash-attention-2"), IsSupersetOf(Keys{{"align", "bottom-right"},
                                                            {"layout", "bshd"},
                                                            {"empty_lse", "inf"},
                                                            {"window_left", "4"},
                                                            {"scale", "0.5"}}));
  for (const char* name : {"flash-attention-3", "ck", "aiter"})
    EXPECT_THAT(under(name), IsSupersetOf(Keys{{"align", "bottom-right"}, {"empty_lse", "-inf"}}));
  EXPECT_THAT(under("aotriton"), IsSupersetOf(Keys{{"align", "top-left"}, {"empty_lse", "inf"}}));
  EXPECT_THAT(under("flashinfer"), IsSupersetOf(Keys{{"layout", "bshd"}, {"lse_base", "2"}}));
  EXPECT_THAT(under("cuDNN"),
              IsSupersetOf(Keys{{"align", "top-left"}, {"window_left", "3"}, {"scale", "1"}}));
  EXPECT_THAT(under("rocke"),
              IsSupersetOf(Keys{{"align", "top-left"}, {"window_left", "3"}, {"scale", "0.5"}}));
  EXPECT_THAT(under("pytorch"),
              IsSupersetOf(Keys{{"align", "top-left"}, {"layout", "bhsd"}, {"window_right", "0"}}));
  for (const char* name : {"hipblaslt", "cublaslt"}) {
    EXPECT_THAT(resolve(gemm({{"convention", name}, {"activation", "gelu"}})).keys(),
                IsSupersetOf(Keys{{"bias_axis", "m"}, {"activation", "gelu-tanh"}}));
  }
  const Problem resolved = resolve(attention({{"convention", "cudnn"}, {"window_left", "4"}}));
  EXPECT_EQ(resolve(resolved).keys(), resolved.keys());
}

TEST(Conventions, AFailureThatFitsAnotherSaysSo) {
  Random random(1);
  // Bottom-right, the first two queries see no key.
  const Problem call("sdpa",
                     {{"q", random.normal(bf16, {1, 7, 2, 16})},
                      {"k", random.normal(bf16, {1, 5, 2, 16})},
                      {"v", random.normal(bf16, {1, 5, 2, 16})},
                      {"o", Tensor(bf16, {1, 7, 2, 16})},
                      {"lse", Tensor(fp32, {1, 2, 7})}},
                     {{"causal", "true"}, {"layout", "bshd"}, {"window_left", "3"}});
  const auto notes = [&](const char* library, double error) {
    const Problem answer = reference(Problem(call).set("convention", library));
    answer.tensor("o").set(200, answer.tensor("o").at(200) + error);
    const Verdict verdict = check(
        Problem("sdpa", answer.tensors(), call.keys()).set("convention", "flash-attention-2"));
    EXPECT_EQ(verdict.outcome(), Outcome::fail);
    return verdict.findings().notes;
  };
  const auto says = [](const char* words) { return testing::Contains(testing::HasSubstr(words)); };
  EXPECT_THAT(notes("ck", 0), says("empty_lse=-inf, as in flash-attention-3, ck, aiter"));
  EXPECT_THAT(notes("flashinfer", 0), says("lse_base=2, as in flashinfer"));
  EXPECT_THAT(notes("cudnn", 0), says("scale=1 window_left=2, as in cudnn"));
  EXPECT_THAT(notes("ck", 1), testing::Not(says("convention")));
}

TEST(BadInput, AmbiguityIsRefused) {
  expect_refusal(attention({{"convention", "hipdnn"}}), "explicit scale");
  expect_refusal(attention({{"causal", "true"}}), "ambiguous");
  expect_refusal(gemm({{"activation", "gelu"}}), "gelu-tanh or gelu-erf");
  expect_refusal(attention({{"causal", "top-left"}, {"window_right", "2"}}), "contradicts");
}

TEST(BadInput, NamesAndValuesAreChecked) {
  expect_refusal(attention({{"sacle", "1"}}), "did you mean 'scale'");
  expect_refusal(attention().erase("v"), "missing tensor 'v'");
  expect_refusal(attention().erase("o"), "missing tensor 'o'");
  for (const char* scale : {"nan", "inf", "-inf"})
    expect_refusal(attention({{"scale", scale}}), "scale must be finite");
  expect_refusal(attention().set("mask", Tensor(fp32, {3, 5})), "additive mask");
  expect_refusal(gemm({{"beta", "1"}}), "missing tensor 'c'");
  expect_refusal(gemm({{"activation", "dgelu-erf"}}), "missing tensor 'e'");
}

TEST(BadInput, ShapesMustAgree) {
  expect_refusal(attention().set("v", Tensor(bf16, {1, 2, 6, 4})),
                 "tensor 'v' has shape [1, 2, 6, 4]");
  expect_refusal(attention().set("k", Tensor(bf16, {1, 3, 5, 4})), "do not divide");
  expect_refusal(attention().set("bias", Tensor(fp32, {3, 4})), "does not broadcast");
  expect_refusal(gemm({{"trans_b", "true"}}), "disagree on K");
  expect_refusal(gemm().set("bias", Tensor(fp32, {2})), "tensor 'bias'");
  expect_refusal(
      Problem("softmax", {{"x", Tensor(fp32, {2})}, {"y", Tensor(fp32, {2})}}, {{"axis", "1"}}),
      "axis=1");
}

TEST(BadInput, IndicesAreCheckedBeforeAnythingIsRead) {
  expect_refusal(attention().set("kv_lengths", indices({1}, {6})), "outside 0 to 5");
  expect_refusal(
      attention().set("kv_lengths", indices({1}, {7})).set("block_table", indices({1, 2}, {0, 1})),
      "the cache has 1 pages");
  const Tensor packed(bf16, {5, 2, 4});
  const Problem sequences("sdpa", {{"q", packed},
                                   {"k", packed},
                                   {"v", packed},
                                   {"o", packed},
                                   {"q_offsets", indices({3}, {0, 2, 5})}});
  expect_refusal(Problem(sequences).set("kv_offsets", indices({3}, {0, 4, 3})),
                 "decreases from 4 to 3");
  expect_refusal(Problem(sequences).set("kv_offsets", indices({3}, {0, 4, 9})),
                 "outside the 5 packed tokens");
}

TEST(BadInput, OversizedShapesAreRefused) {
  constexpr std::int64_t huge = std::int64_t{1} << 39;
  EXPECT_THROW(Tensor::view(fp32, {huge, huge}, nullptr), BadInput);
  EXPECT_THROW(Tensor::view(fp32, {4, 4}, nullptr, {std::int64_t{1} << 62, 1}), BadInput);
  const Tensor one(fp16, {1});
  expect_refusal(gemm()
                     .set("a", one.restrided({2, huge / 2}, {0, 0}))
                     .set("b", one.restrided({huge / 2, 4}, {0, 0})),
                 "limit of 2^26");
}

}  // namespace
}  // namespace ulpwise
