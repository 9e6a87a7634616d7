#include <gmock/gmock.h>

#include <cstring>

#include "cases/inputs/generate.hpp"
#include "oracle/numbers/format.hpp"
#include "tests/support/case_of.hpp"

namespace ulpwise {
namespace {

TEST(Generator, RoundsAsTheOracleDoes) {
  const std::vector<Generator::Axis> axes{{.extent = 7, .row = 1}, {.extent = 300, .column = 1}};
  for (const char* name : {"fp32", "tf32", "fp16", "bf16", "e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz",
                           "e2m3", "e3m2", "e2m1"}) {
    const Tensor got(type_named(name), {7, 300});
    const Format& format = format_of(got.type());
    // The integers' odd multiples are ties: among subnormals, and among normal numbers.
    for (const double magnitude : {1.0, -0.0, format.min_positive / 2, format.min_normal,
                                   1 + format.unit_roundoff, format.max_finite / 2, 1e300}) {
      for (const Pattern pattern : SharedPatterns::all) {
        InputSite site{.stream = 5, .type = got.type()};
        Generator::of(pattern, magnitude, site, axes).value().fill(got.data());
        for (std::int64_t i = 0; i < got.size(); ++i) {
          site.row = i / 300;
          site.column = i % 300;
          ASSERT_EQ(got.code_at(i),
                    encode(got.type(), pattern(site) * magnitude, {.saturate = true}))
              << name << " of " << pattern(site) * magnitude;
        }
      }
    }
  }
}

TEST(Generator, GivesATargetTheHostsElementsInMemoryOrder) {
  for (const auto& [keys, name] :
       {std::pair{"op=gemm m=1025 n=1 k=1030 trans_a=true inputs=sin-cos", "a"},
        {"op=gemm m=1 n=513 k=700 batch=3 strides=transposed inputs=sin", "b"},
        {"op=sdpa batch=2 heads=3 seq_q=1400 seq_kv=1 head_dim=128 layout=bshd", "q"},
        {"op=softmax shape=3x600x600 axis=1 strides=1x1800x3 dtype=e4m3", "x"}}) {
    const Inputs inputs = generate(case_of(keys));
    const Tensor& host = inputs.problem.tensor(name);
    const Placement& placement = inputs.placements.at(name);
    ASSERT_TRUE(placement.generator) << keys;
    const Tensor memory(host.type(), {host.size()});
    placement.generator.value().fill(memory.data());
    const Tensor placed = memory.restrided(host.shape(), placement.strides).clone();
    EXPECT_EQ(std::memcmp(placed.data(), host.data(), host.size() * bytes_per_element(host.type())),
              0)
        << keys;
  }
}

TEST(Generator, IsNotGivenForGapsOrRaggedSequencesOrWhatIsDerived) {
  for (const auto& [keys, name] : {std::pair{"op=softmax rows=1024 cols=1024 strides=padded", "x"},
                                   {"op=softmax rows=1024 cols=1024 strides=broadcast", "x"},
                                   {"op=softmax rows=1024 cols=1024 offset=3", "x"},
                                   {"op=sdpa batch=4 seq_q=1 seq_kv=2048 with=kv_lengths", "k"},
                                   {"op=sdpa-backward seq_q=8192 seq_kv=1 with=o", "o"}})
    EXPECT_FALSE(generate(case_of(keys)).placements.at(name).generator) << keys;
}

TEST(Generator, ReachesPast32Bits) {
  const Inputs inputs = outline(case_of("op=gemm m=70000 n=8 k=70001 dtype=bf16"));
  const Generator& generator = inputs.placements.at("a").generator.value();
  const Tensor last(Type::bf16, {1});
  generator.fill(last.data(), generator.size() - 1, generator.size());
  const InputSite site{.stream = stream_of(0, "a"), .row = 69999, .column = 70000};
  EXPECT_EQ(generator.size(), std::int64_t{70000} * 70001);
  EXPECT_EQ(last.at(0), round_to(Type::bf16, random_normal(site)));
}

}  // namespace
}  // namespace ulpwise
