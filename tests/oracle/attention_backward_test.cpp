#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "oracle/catalogue.hpp"
#include "oracle/findings.hpp"
#include "oracle/numbers/load.hpp"
#include "oracle/problem/vocabulary.hpp"
#include "tests/support/patches.hpp"
#include "tests/support/tensors.hpp"

namespace ulpwise {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

Tensor indices(const std::vector<double>& values) {
  return filled(Type::int32, {std::ssize(values)}, [&](std::int64_t i) { return values[i]; });
}

// A forward problem without its outputs. `everything` adds a softcap and dropout.
Problem random_attention(Random& random, Type type, std::int64_t longest, bool everything) {
  const std::int64_t kv_heads = 1 + random.below(2), heads = kv_heads * (1 + random.below(2));
  const std::int64_t queries = 1 + random.below(longest), keys = 1 + random.below(longest);
  const std::int64_t width = everything ? 3 : 16, value_width = width + random.below(3);
  const bool packed = random.one_in(4), heads_last = random.one_in(2);
  const auto tokens = [&](std::int64_t head_count, std::int64_t count, std::int64_t size) {
    return random.normal(type, packed       ? Shape{count + 1, head_count, size}
                               : heads_last ? Shape{2, count, head_count, size}
                                            : Shape{2, head_count, count, size});
  };
  Problem problem("sdpa", {{"q", tokens(heads, queries, width)},
                           {"k", tokens(kv_heads, keys, width)},
                           {"v", tokens(kv_heads, keys, value_width)}});
  problem.set("layout", heads_last ? "bshd" : "bhsd").set("scale", random.among({0.25, -0.1, 1.1}));
  problem.set("align", random.among({"top-left", "bottom-right"}));
  if (random.one_in(2)) problem.set("window_right", "0");
  if (random.one_in(4)) problem.set("window_left", std::to_string(longest / 2));
  if (packed) {
    problem.set("q_offsets", indices({0, 1, queries + 1.}))
        .set("kv_offsets", indices({0, 1, keys + 1.}));
  } else if (random.one_in(3)) {
    problem.set("kv_lengths", indices({1. * keys, 1. * random.below(keys)}));
  }
  const auto flags = [&] {
    return filled(Type::boolean, {2, heads, queries, keys},
                  [&](auto) { return !random.one_in(4); });
  };
  if (random.one_in(3)) {
    problem.set("bias", random.normal(type, random.among<Shape>({{2, heads, queries, keys},
                                                                 {heads, 1, keys},
                                                                 {queries, keys}})));
  }
  if (random.one_in(4)) problem.set("mask", flags());
  if (random.one_in(3)) problem.set("sinks", random.normal(type, {heads}));
  if (random.one_in(4)) problem.set("alibi_slopes", constant(Type::fp32, {heads}, 0.03));
  if (everything && random.one_in(3)) problem.set("softcap", 2);
  if (everything && random.one_in(3)) problem.set("keep", flags()).set("dropout", 0.25);
  return resolve(problem);
}

Problem backward_problem(const Problem& forward, const Tensor& d_o,
                         std::initializer_list<std::string> trained) {
  Problem problem("sdpa-backward", forward.tensors(), forward.keys());
  for (const std::string& name : trained) {
    if (forward.has(name)) problem.set("d" + name, forward.tensor(name).clone());
  }
  return resolve(problem.set("do", d_o));
}

double inner_product(const Tensor& x, const Tensor& y) {
  double sum = 0;
  for (std::int64_t i = 0; i < x.size(); ++i) sum += x.at(i) * y.at(i);
  return sum;
}

TEST(AttentionBackward, GivesTheForwardReferencesSlopes) {
  constexpr double step = 1e-5;
  for (int seed = 0; seed < 16; ++seed) {
    Random random(seed);
    const Problem forward = random_attention(random, Type::fp64, 4, true);
    const Tensor d_o = random.normal(Type::fp64, reference(forward).tensor("o").shape());
    const Problem problem = backward_problem(forward, d_o, {"q", "k", "v", "bias", "sinks"});
    const Problem gradients = reference(problem);
    for (const std::string& name : output_names(gradients)) {
      const Tensor& x = forward.tensor(name.substr(1));
      const Tensor direction = random.normal(Type::fp64, x.shape());
      const auto loss = [&](double by) {
        const Tensor moved =
            filled(Type::fp64, x.shape(), [&](auto i) { return x.at(i) + by * direction.at(i); });
        return inner_product(reference(Problem(forward).set(name.substr(1), moved)).tensor("o"),
                             d_o);
      };
      ASSERT_NEAR(inner_product(gradients.tensor(name), direction),
                  (loss(step) - loss(-step)) / (2 * step), 1e-5)
          << name << ", seed " << seed;
    }
  }
}

TEST(AttentionBackward, ItsScreenHasItsValuesAndFloorsUnderItsBudgets) {
  std::int64_t useful = 0;
  for (int seed = 0; seed < 30; ++seed) {
    Random random(seed);
    const Type type = random.among({Type::bf16, Type::fp16});
    Problem forward = random_attention(random, type, seed < 4 ? 400 : 24, false);
    Problem results = Problem(forward).set("o", reference(forward).tensor("o"));
    results.set("lse", Tensor(Type::fp32, output_shape(results, "lse")));
    results = reference(results);
    Problem problem = backward_problem(forward, random.normal(type, results.tensor("o").shape()),
                                       {"q", "k", "v"});
    if (seed % 3 > 0) problem.set("o", results.tensor("o"));
    if (seed % 3 > 1) problem.set("lse", results.tensor("lse"));

    for_each_patch(*make_operation(problem, {}), [&](const Patch& patch) {
      for (const auto [i, j] : cells_of(patch)) {
        const Expectation wanted = patch.expect(i, j);
        const double limit = wanted.budget.limit(usual_sigmas),
                     floor = patch.estimate().floor(i, j);
        ASSERT_NEAR(patch.estimate().value(i, j), wanted.exact.value, 1e-6 * limit)
            << patch.output << seed;
        ASSERT_LE(floor, limit) << patch.output << seed;
        useful += floor > limit / 4 ? 1 : 0;
      }
    });
  }
  EXPECT_GT(useful, 10000);
}

// Under nearly equal weights all rows of O are nearly equal, and round alike. With dO and Q of one
// sign, delta's errors then add up in dK.
TEST(AttentionBackward, AdmitsRowsOfOThatRoundAlike) {
  for (int seed = 0; seed < 8; ++seed) {
    Random random(seed);
    const auto positive = [&](std::int64_t rows) {
      return filled(Type::fp16, {1, 1, rows, 16}, [&](auto) { return random.fraction(); });
    };
    const Problem forward("sdpa", {{"q", positive(1024)}, {"k", positive(48)}, {"v", positive(48)}},
                          {{"scale", "0.002"}});
    const Problem problem = backward_problem(forward, positive(1024), {"k"});
    const Tensor stored = reference(forward).tensor("o");
    const Tensor dk = reference(Problem(problem).set("o", stored)).tensor("dk");
    const Verdict verdict = check(Problem(problem).set("dk", dk));
    EXPECT_EQ(verdict.outcome(), Outcome::pass) << seed;
    EXPECT_LT(verdict.budget_used(), 0.6) << seed;
  }
}

// Scores are of about that size. One small column keeps their sums from being exact in any order.
Problem long_backward(double scores) {
  Random random(2);
  const auto normal = [&] { return random.normal(Type::bf16, {1, 1, 1040, 16}); };
  const Tensor q = filled(Type::bf16, {1, 1, 1040, 16}, [&](auto i) {
    return (i % 16 == 0 ? 0x1p-10 : 4 * scores) * random.normal();
  });
  const Problem forward("sdpa", {{"q", q}, {"k", normal()}, {"v", normal()}},
                        {{"causal", "top-left"}});
  return backward_problem(Problem(forward).set("scale", 1. / 16), normal(), {"q", "k", "v"});
}

// A kernel in fp32, whose scores are each moved by as much as `share` of the products' sizes, in
// its forward pass and again in its backward pass.
Problem with_moved_scores(Problem problem, double share, bool flushes = false) {
  Random random(3);
  const Tensor &q = problem.tensor("q"), &k = problem.tensor("k"), &v = problem.tensor("v");
  const Tensor& d_o = problem.tensor("do");
  const std::int64_t rows = q.shape()[2], width = q.shape()[3];
  const double scale = problem.number("scale");
  const auto rounded = [&, &bf16 = format_of(Type::bf16)](double x) {
    return flushes && std::abs(x) < bf16.min_normal ? 0 : bf16.round(x);
  };
  const auto values = [](const Tensor& x) {
    std::vector<double> all(x.size());
    load(x, 0, 1, all);
    return all;
  };
  const std::vector<double> qs = values(q), ks = values(k), vs = values(v), dos = values(d_o);
  std::map<std::string, std::vector<double>> sums;
  for (const char* name : {"dq", "dk", "dv"}) sums[name].resize(q.size());
  double *dq = sums["dq"].data(), *dk = sums["dk"].data(), *dv = sums["dv"].data();
  for (std::int64_t i = 0; i < rows; ++i) {
    std::vector<double> first(i + 1), second(i + 1), dp(i + 1);
    for (std::int64_t j = 0; j <= i; ++j) {
      double score = 0, size = 0;
      for (std::int64_t d = 0; d < width; ++d) {
        score += qs[i * width + d] * ks[j * width + d] * scale;
        size += std::abs(qs[i * width + d] * ks[j * width + d] * scale);
        dp[j] += dos[i * width + d] * vs[j * width + d];
      }
      first[j] = score + (random.one_in(2) ? share : -share) * size;
      second[j] = score + (random.one_in(2) ? share : -share) * size;
    }
    const double top = std::ranges::max(first);
    double total = 0, weighted = 0;
    for (std::int64_t j = 0; j <= i; ++j) {
      total += std::exp(first[j] - top);
      weighted += rounded(std::exp(first[j] - top)) * dp[j];
    }
    for (std::int64_t j = 0; j <= i; ++j) {
      const double p = std::exp(second[j] - top) / total;
      const double ds = rounded(p * (dp[j] - weighted / total) * scale);
      for (std::int64_t d = 0; d < width; ++d) {
        dq[i * width + d] += ds * ks[j * width + d];
        dk[j * width + d] += ds * qs[i * width + d];
        dv[j * width + d] += rounded(p) * dos[i * width + d];
      }
    }
  }
  for (const char* name : {"dq", "dk", "dv"})
    problem.set(name, filled(Type::bf16, q.shape(), [&](std::int64_t n) { return sums[name][n]; }));
  return problem;
}

TEST(AttentionBackward, LargeScoresStillShowAWrongGradient) {
  for (const double scores : {1e3, 1e4}) {
    Problem problem = with_moved_scores(long_backward(scores), 16 * 0x1p-24);
    const Verdict sound = check(problem, {}, {.diagnose = false});
    EXPECT_NE(sound.outcome(), Outcome::fail) << scores;
    EXPECT_GT(sound.findings().budget_used, 0.01) << scores;
    problem = with_moved_scores(problem, 1024 * 0x1p-24);
    EXPECT_EQ(check(problem, {}, {.diagnose = false}).outcome(), Outcome::fail) << scores;
  }
}

TEST(AttentionBackward, AFlushedDsNeedsItsClause) {
  const Problem problem = with_moved_scores(long_backward(100), 0, true);
  const Contract flushing("flush-subnormals");
  EXPECT_EQ(check(problem, {}, {.diagnose = false}).outcome(), Outcome::fail);
  EXPECT_NE(check(problem, flushing, {.diagnose = false}).outcome(), Outcome::fail);
}

TEST(AttentionBackward, ScoresThatFp32CannotTellApartGiveNoPassButShowANan) {
  const Problem problem = with_moved_scores(long_backward(1e9), 0);
  const auto outcome = [&] { return check(problem, {}, {.diagnose = false}).outcome(); };
  EXPECT_EQ(outcome(), Outcome::inconclusive);
  problem.tensor("dk").set(5000, NAN);
  EXPECT_EQ(outcome(), Outcome::fail);
}

TEST(AttentionBackward, EmptyRowsAndUnusedSlotsGetZerosWhateverTheyHold) {
  Random random(1);
  const Tensor q = random.normal(Type::bf16, {1, 1, 9, 4});
  const Tensor k =
      filled(Type::bf16, {1, 1, 9, 4}, [&](auto i) { return i < 28 ? random.normal() : NAN; });
  const Problem forward("sdpa", {{"q", q}, {"k", k}, {"v", k}, {"kv_lengths", indices({7})}},
                        {{"causal", "bottom-right"}});
  const Problem golden = reference(backward_problem(forward, q, {"q", "k", "v"}));
  for (std::int64_t i = 0; i < 8; ++i) {
    EXPECT_EQ(golden.tensor("dq").at(i), 0);
    EXPECT_EQ(golden.tensor("dk").at(28 + i), 0);
    EXPECT_EQ(golden.tensor("dv").at(28 + i), 0);
  }
  EXPECT_EQ(check(golden).outcome(), Outcome::pass);
  golden.tensor("dk").set(35, 1e-30);
  EXPECT_EQ(check(golden, {}, {.diagnose = false}).outcome(), Outcome::fail);
}

TEST(AttentionBackward, DropoutAndItsMaskGoTogether) {
  const Tensor x = constant(Type::bf16, {1, 1, 2, 4}, 1);
  const Problem plain("sdpa", {{"q", x}, {"k", x}, {"v", x}, {"o", x}});
  const auto refuses = [&](const char* dropout, const Shape& keep, const char* words) {
    Problem problem = Problem(plain).set("dropout", dropout);
    if (!keep.empty()) problem.set("keep", constant(Type::boolean, keep, 1));
    EXPECT_THAT([&] { check(problem); }, ThrowsMessage<BadInput>(HasSubstr(words)));
  };
  refuses("0.1", {}, "needs 'keep'");
  refuses("none", {2, 2}, "needs the key 'dropout'");
  refuses("1", {2, 2}, "under 1");
  refuses("0.1", {3, 2}, "'keep'");
  EXPECT_EQ(resolve(Problem(plain).set("dropout", "0")).keys(), resolve(plain).keys());
}

}  // namespace
}  // namespace ulpwise
