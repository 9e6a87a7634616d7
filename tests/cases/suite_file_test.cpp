#include "cases/suites/suite_file.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <ctime>
#include <filesystem>
#include <fstream>

#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

Suite suite_of(const std::string& groups) { return parse_suite("cases:\n" + groups, "s.yaml"); }

std::vector<std::string> values_of(std::string_view key, const Suite& suite) {
  std::vector<std::string> values;
  for (const Job& job : jobs_of(suite))
    values.push_back(job.test_case.has(key) ? job.test_case.text(key) : "unset");
  return values;
}

std::vector<std::string> tolerances_of(const Suite& suite) {
  std::vector<std::string> all;
  for (const Job& job : jobs_of(suite)) {
    const Tolerance tolerance = job.terms.tolerance.value();
    all.push_back(fmt::format("{} {}{}", tolerance.atol, tolerance.rtol,
                              job.identity().contains("atol") ? " apart" : ""));
  }
  return all;
}

std::string refusal_of(const std::string& groups) {
  try {
    jobs_of(suite_of(groups));
  } catch (const BadInput& error) {
    return error.what();
  }
  return "not refused";
}

TEST(SuiteFile, TheSameCaseTwiceLosesNoTolerance) {
  const auto twice = [](const char* first, const char* second) {
    return tolerances_of(
        suite_of(fmt::format("- {{op: softmax, {}}}\n- {{op: softmax, {}}}", first, second)));
  };
  EXPECT_THAT(twice("atol: 1", "atol: 0.5"), ElementsAre("0.5 0"));
  EXPECT_THAT(twice("atol: 0.5", "atol: 1"), ElementsAre("0.5 0"));
  EXPECT_THAT(twice("seed: 0", "rtol: 1"), ElementsAre("0 1"));
  EXPECT_THAT(twice("rtol: 1", "seed: 0"), ElementsAre("0 1"));
  EXPECT_THAT(twice("atol: 1", "rtol: 1"), ElementsAre("1 0", "0 1 apart"));
  EXPECT_THAT(twice("atol: 1", "atol: 0.5, kernels: a"), ElementsAre("1 0", "0.5 0 apart"));
  EXPECT_THAT(twice("atol: 1, kernels: b", "atol: 0.5, kernels: a"), ElementsAre("1 0", "0.5 0"));
}

TEST(SuiteFile, OfTwoTolerancesForATypeTheStricterStands) {
  EXPECT_THAT(tolerances_of(suite_of("- {op: softmax, dtype: fp16}\n"
                                     "tolerances: {fp16: {atol: 0.5}, half: {atol: 1}}")),
              ElementsAre("0.5 0"));
  const std::filesystem::path folder = testing::TempDir();
  for (const std::string atol : {"1", "2"}) {
    std::ofstream(folder / ("atol" + atol + ".yaml"))
        << "cases: [{op: softmax}]\ntolerances: {bf16: {atol: " + atol + "}}";
  }
  const auto including = [&](const std::string& text) {
    return tolerances_of(parse_suite(text + "\ninclude: [atol2.yaml, atol1.yaml]", folder / "s"));
  };
  EXPECT_THAT(including(""), ElementsAre("1 0"));
  EXPECT_THAT(including("tolerances: {bf16: {atol: 3}}"), ElementsAre("3 0"));
}

TEST(SuiteFile, AKnownFailureExcusesOnlyWhatItNames) {
  const auto excuses = [](const std::string& entry, std::size_t warnings) {
    const Suite suite = suite_of("- {op: sdpa}\nknown_failures: [{reason: r, " + entry + "}]");
    EXPECT_EQ(suite.warnings.size(), warnings) << entry;
    return known_failure(suite, jobs_of(suite).at(0), "mine", Outcome::fail).has_value();
  };
  for (const char* entry : {"name: sdpa", "kernel: mine", "dtype: BF16", "softcap: null"})
    EXPECT_TRUE(excuses(entry, 0)) << entry;
  for (const char* entry : {"kernel: other", "dtype: fp16", "page_size: 16"})
    EXPECT_FALSE(excuses(entry, 0)) << entry;
  for (const char* entry : {"", "name: ''", "name: ' '", "kernel: ''", "name: '', kernel: mine",
                            "name: sdap", "dtype: fp61"})
    EXPECT_FALSE(excuses(entry, 1)) << entry;
}

TEST(SuiteFile, LikelyMistakesOpenWithAWarning) {
  for (const auto& [group, warning] : std::map<std::string, std::string>{
           {"op: softmax, shape: [2, 9, 4, 5]", "write 2x9x4x5"},
           {"op: softmax, each: [{shape: [2, 9]}]", "write 2x9"},
           {"op: gemm, clamp_min: 0, activation: [none, relu]", "clamp_min has no effect"},
           {"op: gemm, scaling: block", "scaling has no effect"},
           {"op: gemm, with: a_scale, scale_block: 16", "scale_block has no effect"},
           {"op: gemm, with: b_scale, scaling: block, types: 'b_scale:e8m0'", "every b_scale 2"},
           {"op: sdpa, page_size: 8", "page_size has no effect"},
           {"op: sdpa, align: bottom-right", "align masks nothing"}}) {
    const Suite suite = suite_of("- {" + group + "}");
    EXPECT_THAT(suite.warnings,
                ElementsAre(testing::AllOf(HasSubstr("s.yaml:2: "), HasSubstr(warning))));
    EXPECT_FALSE(jobs_of(suite).empty());
  }
  EXPECT_THAT(suite_of("- {op: gemm, clamp_min: 0, activation: [none, clamp]}").warnings,
              IsEmpty());
  for (const BuiltinSuite& builtin : builtin_suites())
    EXPECT_THAT(load_suite(std::string(builtin.name)).warnings, IsEmpty()) << builtin.name;
}

TEST(SuiteFile, MergesMapsAsYamlDoes) {
  const Suite suite = parse_suite(R"(
common: {small: &small {op: softmax, rows: 2, cols: 3}, wide: &wide {cols: 9, dtype: fp16}}
cases:
  - {<<: *small}
  - {Cols: 4, <<: *small}
  - {<<: [*wide, *small]}
  - {<<: *small, each: [{<<: *wide, cols: 5}]})",
                                  "s.yaml");
  EXPECT_THAT(values_of("cols", suite), ElementsAre("3", "4", "9", "5"));
  EXPECT_THAT(values_of("dtype", suite), ElementsAre("bf16", "bf16", "fp16", "fp16"));
  EXPECT_THAT(refusal_of("- {op: gemm}\ncase: [&a {op: sdpa}, *a]"), HasSubstr("section 'case'"));
  EXPECT_THAT(refusal_of("- {op: gemm, <<: 3}"), HasSubstr("s.yaml:2: expected 'key: value'"));
  EXPECT_THAT(refusal_of("- &a {op: gemm, <<: *a}"), HasSubstr("32 levels"));
}

TEST(SuiteFile, ReadsYamlsOwnSpellings) {
  EXPECT_THAT(values_of("scale", suite_of("- {op: sdpa, scale: [-.inf, +.Inf, .NaN, -.5]}")),
              ElementsAre("-inf", "inf", "nan", "-0.5"));
  EXPECT_THAT(values_of("softcap", suite_of("- {op: sdpa, softcap: [null, 2, ~]}")),
              ElementsAre("unset", "2"));
  for (const std::string start : {"", "\xef\xbb\xbf# \xc3\xa9\r\n"}) {
    const Suite suite = parse_suite(start + "cases:\r\n- op: sdpa\r\n  softcap: NULL\r\n", "s");
    EXPECT_THAT(values_of("softcap", suite), ElementsAre("unset"));
  }
  EXPECT_THAT(values_of("shape", suite_of("- {op: softmax, shape: [[2, 9, 4], [3]]}")),
              ElementsAre("2x9x4", "3"));
  EXPECT_THAT(values_of("k", parse_suite("# a\rcases:\r- op: gemm\r  k: 3\r", "s")),
              ElementsAre("3"));
  EXPECT_THAT(refusal_of("- op: gemm\n\tk: 3"), HasSubstr("no tab"));
  EXPECT_THAT(refusal_of("- {op: softmax, log}"), HasSubstr("'log' needs a single value"));
}

TEST(SuiteFile, AGroupMayListOperations) {
  const Suite suite = suite_of("- {op: [glu, cross-entropy], cols: [3, 4]}");
  EXPECT_THAT(values_of("op", suite), ElementsAre("glu", "glu", "cross-entropy", "cross-entropy"));
  EXPECT_THAT(refusal_of("- {op: [softmax, glu], log: true}"), HasSubstr("glu key 'log'"));
}

TEST(SuiteFile, WhatIsPastALimitIsRefusedAtOnce) {
  const std::clock_t start = std::clock();
  for (const std::string sizes :
       {"softmax, rows: 1, cols: 2^27", "softmax, shape: 2x8192x8192, axis: 0, flatten: true",
        "gemm, m: 1, n: 1, k: 2^27", "rms-norm, rows: 1, cols: 2^27",
        "sdpa, heads: 1, seq_q: 1, head_dim: 1, seq_kv: 2^27",
        "sdpa, heads: 1, seq_q: 1, head_dim_v: 2^27"})
    EXPECT_THAT(refusal_of("- {op: " + sizes + "}"), HasSubstr("over the limit of 2^26"));
  EXPECT_EQ(refusal_of("- {op: softmax, rows: 2^27, cols: 1}"), "not refused");
  const std::string half = "- {op: gemm, m: 1..600, n: 1..1000, clamp_min: 0}\n";
  EXPECT_THAT(refusal_of(half + half), HasSubstr("1200000 cases"));
  EXPECT_THAT(refusal_of("- {op: gemm, m: 1..600, n: 1..1000, each: [{k: 1}, {k: 2}]}"),
              HasSubstr("1200000 cases"));
  EXPECT_LT(std::clock() - start, CLOCKS_PER_SEC);
}

}  // namespace
}  // namespace ulpwise
