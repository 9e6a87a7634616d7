// What `standard` covers. Features come from the vocabulary, so a new one fails here until a case
// has it.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "cases/inputs/generate.hpp"
#include "cases/recipe.hpp"
#include "cases/suites/suite_file.hpp"
#include "oracle/problem/text.hpp"
#include "oracle/problem/vocabulary.hpp"

namespace ulpwise {
namespace {

using Names = std::set<std::string>;
using testing::IsEmpty;

const std::vector<Job>& standard() {
  static const std::vector<Job> jobs = [] {
    std::vector<Job> all = jobs_of(load_suite("standard"));
    std::erase_if(all, [](const Job& job) { return !job.terms.kernels.empty(); });
    return all;
  }();
  return jobs;
}

// An optional tensor, a key that is away from its default, or one of a key's other choices.
Names features_of(const Vocabulary& vocabulary) {
  Names features{"anything"};
  for (const TensorEntry& tensor : vocabulary.tensors) features.emplace(tensor.name);
  for (const KeyEntry& key : vocabulary.keys) {
    if (key.kind == KeyKind::shorthand) continue;
    if (key.kind != KeyKind::choice) features.emplace(key.name);
    for (const std::string& choice : split(key.choices, " "))
      features.insert(fmt::format("{}={}", key.name, choice));
  }
  if (vocabulary.name == "rope-backward") features.erase("x");  // It is not read.
  features.erase("alibi_shifts_lse");  // One library's habit, which no other kernel need know.
  return features;
}

Names features_in(const Job& job) {
  const Problem problem = outline(job.test_case).problem;
  Names features{"anything"};
  for (const auto& [name, tensor] : problem.tensors()) features.insert(name);
  for (const KeyEntry& key : vocabulary_of(problem.op()).keys) {
    if (!problem.has(key.name)) continue;
    // The default of `scale` is not in the vocabulary.
    const bool chosen = key.name != "scale" || job.given.contains("scale");
    if (chosen && problem.text(key.name) != key.fallback) features.emplace(key.name);
    features.insert(fmt::format("{}={}", key.name, problem.text(key.name)));
  }
  return features;
}

std::vector<std::string> types_of(std::string_view op) {
  if (op == "gemm") {
    return split("fp32 fp16 bf16 e4m3 e5m2 e4m3fnuz e5m2fnuz e2m3 e3m2 e2m1 int8 uint8 int4 uint4",
                 " ");
  }
  return split(op == "sdpa" ? "fp32 fp16 bf16 e4m3" : "fp32 fp16 bf16", " ");
}

Names conditions_in(const Case& test_case) {
  Names conditions{test_case.text("dtype")};
  if (test_case.number("magnitude") <= 0x1p-20) conditions.insert("tiny");
  if (test_case.number("magnitude") >= 32) conditions.insert("huge");
  std::int64_t length = 0;  // Of the sums, or else of the sequence.
  if (test_case.has("shape")) length = parse_sizes(test_case.text("shape"), "shape").back();
  for (const char* key : {"seq_q", "seq_kv", "parts", "k", "cols", "in_channels"}) {
    if (test_case.has(key)) length = test_case.integer(key);
  }
  if (length >= 4096) conditions.insert("long");
  const bool unequal = test_case.op() != "sdpa" ||
                       (test_case.integer("batch") > 2 &&
                        (test_case.includes("kv_lengths") || test_case.includes("kv_offsets")));
  if (length > 32 && length % 2 == 1 && unequal) conditions.insert("ragged");
  return conditions;
}

TEST(Standard, CrossesEveryFeatureWithEveryTypeAndExtreme) {
  Names missing;
  for (const Recipe& recipe : recipes()) {
    std::vector<std::string> conditions = types_of(recipe.name);
    conditions.insert(conditions.end(), {"tiny", "huge", "long", "ragged"});
    for (const std::string& feature : features_of(vocabulary_of(recipe.name))) {
      for (const std::string& condition : conditions)
        missing.insert(fmt::format("{} {} {}", recipe.name, feature, condition));
    }
  }
  ASSERT_GT(missing.size(), 800);
  for (const Job& job : standard()) {
    const Names conditions = conditions_in(job.test_case);
    for (const std::string& feature : features_in(job)) {
      for (const std::string& condition : conditions)
        missing.erase(fmt::format("{} {} {}", job.test_case.op(), feature, condition));
    }
  }
  EXPECT_THAT(missing, IsEmpty());
}

// Poison is NaN, and does not count.
bool varies_along(const Tensor& tensor, int axis) {
  const std::int64_t step = tensor.strides()[axis], extent = tensor.shape()[axis];
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    if (i / step % extent > 0 && std::islessgreater(tensor.at(i), tensor.at(i - step))) return true;
  }
  return false;
}

// Otherwise a kernel that ignores that axis's index, for that type, passes.
TEST(Standard, EachInputOfEachTypeVariesAlongEveryAxis) {
  std::map<std::string, bool> varies;
  for (const Job& job : standard()) {
    const Problem shapes = outline(job.test_case).problem;
    const std::vector<std::string> outputs = output_names(shapes);
    std::optional<Problem> values;
    for (const auto& [name, tensor] : shapes.tensors()) {
      if (std::count(outputs.begin(), outputs.end(), name) > 0) continue;
      for (int axis = 0; axis < tensor.rank(); ++axis) {
        bool& seen = varies[fmt::format("{} {} {}, axis {} of {}", shapes.op(), name,
                                        name_of(tensor.type()), axis, tensor.rank())];
        if (seen || tensor.shape()[axis] < 2) continue;
        if (!values) values = generate(job.test_case).problem;
        seen = varies_along(values->tensor(name), axis);
      }
    }
  }
  EXPECT_TRUE(varies.contains("gemm b_scale e8m0, axis 0 of 2"));
  std::erase_if(varies, [](const auto& entry) { return entry.second; });
  EXPECT_THAT(varies, IsEmpty());
}

// Each fault is the right result of the scales that a kernel with it would really apply.
int failures_with(std::string_view group, double (*misread)(double scale, bool partial)) {
  int failures = 0;
  for (const Job& job : standard()) {
    if (job.terms.name != group) continue;
    Problem problem = generate(job.test_case).problem;
    const Tensor& scales = problem.tensor("a_scale");
    const Tensor applied(Type::fp32, scales.shape());
    const std::int64_t blocks = scales.shape().back();
    const std::int64_t block = problem.has("scale_block") ? problem.integer("scale_block") : 32;
    for (std::int64_t i = 0; i < scales.size(); ++i)
      applied.set(i, misread(scales.at(i), (i % blocks + 1) * block > job.test_case.integer("k")));
    problem.set("d", reference(Problem(problem).set("a_scale", applied)).tensor("d"));
    const Outcome outcome = check(problem, {}, {.diagnose = false}).outcome();
    EXPECT_NE(outcome, Outcome::inconclusive) << keys_text(job.identity());
    failures += outcome == Outcome::fail ? 1 : 0;
  }
  return failures;
}

TEST(Standard, ExposesMisreadBlockScales) {
  for (const char* group : {"partial-scale-block", "e8m0-codes", "block-scales"})
    EXPECT_EQ(failures_with(group, [](double scale, bool) { return scale; }), 0);
  EXPECT_GT(failures_with("partial-scale-block",
                          [](double scale, bool partial) { return partial ? 1 : scale; }),
            0);
  EXPECT_GT(failures_with("e8m0-codes",
                          [](double scale, bool) { return scale == 128 ? std::nan("") : scale; }),
            0);
  EXPECT_GT(failures_with("e8m0-codes",
                          [](double scale, bool) { return std::isnan(scale) ? HUGE_VAL : scale; }),
            0);
  EXPECT_GT(failures_with("block-scales",
                          [](double scale, bool) { return scale == 0x1p-127 ? 0 : scale; }),
            0);
}

}  // namespace
}  // namespace ulpwise
