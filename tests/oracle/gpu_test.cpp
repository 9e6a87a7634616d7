// The GPU's screen, run on the target host.
#include <gmock/gmock.h>

#include <ulpwise/formula.hpp>

#include "oracle/findings.hpp"
#include "oracle/gpu/walks.hpp"
#include "oracle/problem/remote.hpp"
#include "oracle/problem/vocabulary.hpp"
#include "tests/support/random_problems.hpp"
#include "tests/support/tensors.hpp"

namespace ulpwise {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;

// A device that can be made short of memory, or wrong, and that counts what is copied from it.
class TestGpu final : public Gpu {
 public:
  std::string name() override { return "the test's GPU"; }
  std::size_t free_bytes() override { return memory - *used_; }
  gpu::Buffer allocate(std::size_t bytes) override {
    if (bytes > free_bytes()) return nullptr;
    const gpu::Buffer own = host_->allocate(bytes);
    *used_ += bytes;
    return {own.get(), [own, bytes, used = used_](std::byte*) { *used -= bytes; }};
  }
  gpu::Buffer allocate_on_host(std::size_t bytes) override {
    return host_->allocate_on_host(bytes);
  }
  void upload(void* to, const void* from, std::size_t bytes) override {
    host_->upload(to, from, bytes);
  }
  void download(void* to, const void* from, std::size_t bytes) override {
    downloaded += bytes;
    host_->download(to, from, bytes);
  }
  void fill(void* to, int byte, std::size_t bytes) override { host_->fill(to, byte, bytes); }
  void finish() override {}
  void finish_all() override {}
  Spare& spare() override { return spare_; }

  void run(gpu::Job job) override {
    const auto* product = std::get_if<const gpu::Product*>(&job);
    if (product == nullptr) return host_->run(job);
    ++products;
    gpu::Product faulty = **product;
    faulty.terms -= dropped_terms;
    host_->run(&faulty);
  }

  std::size_t memory = std::size_t{1} << 30;
  std::int64_t dropped_terms = 0, products = 0;
  std::atomic<std::size_t> downloaded = 0;

 private:
  std::shared_ptr<Gpu> host_ = open_gpu();
  std::shared_ptr<std::atomic<std::size_t>> used_ = std::make_shared<std::atomic<std::size_t>>(0);
  Spare spare_;
};

CheckOptions on(const std::shared_ptr<Gpu>& gpu) {
  return {.diagnose = false, .oracle = Oracle::gpu, .gpu = gpu};
}

// On `host` a device pointer is any pointer.
Tensor lent(const std::shared_ptr<Gpu>& gpu, const Tensor& tensor) {
  return view_on(gpu, tensor.type(), tensor.shape(), tensor.data(), tensor.strides(),
                 std::make_shared<Tensor>(tensor));
}

Problem lent(const std::shared_ptr<Gpu>& gpu, Problem problem) {
  for (const auto& [name, tensor] : Tensors(problem.tensors()))
    problem.set(name, lent(gpu, tensor));
  return problem;
}

// Its d is summed in fp32, as a kernel's would be.
Problem summed_gemm(Type type, std::int64_t m, std::int64_t n, std::int64_t k) {
  Random random(3);
  const Tensor a = random.normal(Type::bf16, {m, k}), b = random.normal(Type::bf16, {k, n});
  std::vector<float> sums(m * n), row(n);
  for (std::int64_t term = 0; term < k; ++term) {
    for (std::int64_t j = 0; j < n; ++j) row[j] = static_cast<float>(b.at(term * n + j));
    for (std::int64_t i = 0; i < m; ++i) {
      const auto x = static_cast<float>(a.at(i * k + term));
      for (std::int64_t j = 0; j < n; ++j) sums[i * n + j] += x * row[j];
    }
  }
  return Problem(
      "gemm",
      {{"a", a}, {"b", b}, {"d", filled(type, {m, n}, [&](std::int64_t i) { return sums[i]; })}});
}

class EveryOperationOnGpu : public testing::TestWithParam<const char*> {};

// Every line of these is studied, so each of the GPU's values and floors is held against the CPU's.
TEST_P(EveryOperationOnGpu, GivesTheOutcomeOfTheCpu) {
  const auto gpu = std::make_shared<TestGpu>();
  int screened = 0;
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    const Problem problem = reference(random_problem(GetParam(), seed));
    const Findings own = check(lent(gpu, problem), {}, on(gpu)).findings();
    EXPECT_EQ(own.outcome(), check(problem).outcome()) << seed << ": " << own.reason();
    for (const std::string& note : own.notes)
      EXPECT_THAT(note, testing::Not(HasSubstr("floors"))) << seed;
    screened += own.screened_on.empty() ? 0 : 1;
  }
  EXPECT_GE(screened, 15);
}

INSTANTIATE_TEST_SUITE_P(All, EveryOperationOnGpu,
                         testing::Values("softmax", "gemm", "served-gemm", "sdpa", "sdpa-merge",
                                         "softmax-backward"));

TEST(Gpu, FindsOneWrongElementThatTheSampleLacks) {
  const auto gpu = std::make_shared<TestGpu>();
  const Problem problem = summed_gemm(Type::fp32, 600, 500, 40);
  const Tensor& d = problem.tensor("d");
  const Findings sound = check(problem, {}, on(gpu)).findings();
  EXPECT_EQ(sound.outcome(), Outcome::pass);
  EXPECT_EQ(sound.coverage, 1);
  EXPECT_EQ(sound.outputs[0].held_share, check(problem).findings().outputs[0].held_share);
  for (const std::int64_t index : {0, 123456, 299999}) {
    const double right = d.at(index);
    d.set(index, right + 1e-3);
    const OutputFindings found = check(lent(gpu, problem), {}, on(gpu)).findings().outputs[0];
    EXPECT_EQ(found.elements_off, 1);
    EXPECT_EQ(found.first_off, (Shape{index / 500, index % 500}));
    d.set(index, right);
  }
}

TEST(Gpu, EstimatesAWideFailure) {
  const Problem problem = summed_gemm(Type::bf16, 2000, 300, 24);
  const Tensor& d = problem.tensor("d");
  for (std::int64_t i = std::int64_t{500} * 300; i < d.size(); ++i) d.set(i, d.at(i) * 1.1);
  const Findings found = check(problem, {}, on(std::make_shared<TestGpu>())).findings();
  EXPECT_EQ(found.outcome(), Outcome::fail);
  EXPECT_THAT(found.notes, testing::Contains(HasSubstr("estimates")));
  EXPECT_NEAR(static_cast<double>(found.outputs[0].elements_off), 450000, 5000);
  EXPECT_EQ(found.outputs[0].first_off, (Shape{500, 0}));
  EXPECT_EQ(found.coverage, 1);
}

TEST(Gpu, CannotPassItself) {
  const auto gpu = std::make_shared<TestGpu>();
  gpu->dropped_terms = 1;
  const Problem sound = summed_gemm(Type::bf16, 600, 500, 40);
  const Findings blamed = check(sound, {}, on(gpu)).findings();
  EXPECT_EQ(blamed.outcome(), Outcome::inconclusive);
  EXPECT_THAT(blamed.reason(), HasSubstr("the device is at fault"));

  // The kernel drops the same term, so the screen alone would pass it.
  Problem shorter = sound;
  shorter.set("a", sound.tensor("a").restrided({600, 39}, {40, 1}))
      .set("b", sound.tensor("b").restrided({39, 500}, {500, 1}));
  Problem alike = sound;
  alike.set("d", reference(shorter).tensor("d"));
  const Findings caught = check(alike, {}, on(gpu)).findings();
  EXPECT_EQ(caught.outcome(), Outcome::fail);
  EXPECT_THAT(caught.notes, testing::Contains(HasSubstr("the device is at fault")));
}

TEST(Gpu, TilesToItsMemoryAndThenGivesWay) {
  const auto gpu = std::make_shared<TestGpu>();
  const Problem problem = summed_gemm(Type::bf16, 600, 500, 40);
  problem.tensor("d").set(299999, 100);
  gpu->memory = 4 << 20;
  const Findings tiled = check(lent(gpu, problem), {}, on(gpu)).findings();
  EXPECT_THAT(tiled.screened_on, testing::Not(IsEmpty()));
  EXPECT_GT(gpu->products, 8);
  EXPECT_EQ(tiled.outputs[0].elements_off, 1);
  gpu->memory = 1 << 19;
  const Findings without = check(lent(gpu, problem), {}, on(gpu)).findings();
  EXPECT_THAT(without.screened_on, IsEmpty());
  EXPECT_THAT(without.notes,
              testing::Contains("judged on the CPU, since the GPU has too little free memory"));
  EXPECT_EQ(without.outputs[0].elements_off, 1);
}

TEST(Gpu, ReadsWhatItsTensorsHoldNow) {
  const auto gpu = std::make_shared<TestGpu>();
  const Problem problem = summed_gemm(Type::bf16, 40, 50, 24), there = lent(gpu, problem);
  EXPECT_EQ(check(there, {}, on(gpu)).outcome(), Outcome::pass);
  problem.tensor("d").set(7, 100);
  EXPECT_EQ(there.tensor("d").at(7), 100);
  EXPECT_EQ(check(there, {}, on(gpu)).outcome(), Outcome::fail);
  const Tensor turned = there.tensor("d").restrided({50, 40}, {1, 50}).clone();
  EXPECT_EQ(turned.at(7 * 40), 100);
  EXPECT_THROW(there.tensor("d").set(7, 0), BadInput);
}

TEST(Expected, JudgesEachKernelAsCheckDoes) {
  const auto gpu = std::make_shared<TestGpu>();
  const Problem problem = summed_gemm(Type::fp32, 600, 500, 40);
  const Tensor& right = problem.tensor("d");
  const Tensor wrong = right.clone();
  wrong.set(123456, right.at(123456) + 1e-3);
  for (const CheckOptions& options : {CheckOptions{.diagnose = false}, on(gpu)}) {
    const Expected expected = expect(problem, {}, options);
    EXPECT_EQ(expected.check({{"d", right}}).outcome(), Outcome::pass);
    const std::int64_t products = gpu->products;
    EXPECT_EQ(expected.check({{"d", wrong}}).findings().outputs[0].elements_off, 1);
    EXPECT_EQ(expected.check({{"d", right}}).budget_used(),
              check(problem, {}, options).budget_used());
    EXPECT_EQ(gpu->products, 2 * products);
    EXPECT_THROW(expected.check({{"d", Tensor(Type::bf16, {600, 500})}}), BadInput);
    EXPECT_THROW(expected.check({}), BadInput);
  }
}

}  // namespace
}  // namespace ulpwise
