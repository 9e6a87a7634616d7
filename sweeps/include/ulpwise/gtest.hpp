// GoogleTest on top of ulpwise. docs/own-kernel.md has examples.
#pragma once

#include <gtest/gtest.h>

#include <ulpwise/suite.hpp>

#include <cstdlib>
#include <iostream>

namespace ulpwise {

// For EXPECT_TRUE and ASSERT_TRUE. An inconclusive verdict is no success.
inline testing::AssertionResult passes(const Problem& problem, const Contract& contract = {},
                                       const SuiteOptions& options = {}) {
  const Verdict verdict = check(problem, contract, options.check);
  const bool passed = gated_outcome(verdict, options.gate) == Outcome::pass;
  const bool has_gaps = !gaps_in(verdict).empty();
  // GoogleTest shows no message of a success.
  if (passed && has_gaps && !options.strict) std::cout << describe(verdict);
  return testing::AssertionResult(passed && !(has_gaps && options.strict)) << "\n"
                                                                           << describe(verdict);
}

inline void PrintTo(const SuiteCase& test_case, std::ostream* stream) {
  *stream << test_case.name();
}

// A missing GPU is a skip, unless ULPWISE_REQUIRE_GPU is set in the environment.
inline void expect_case(const SuiteCase& test_case, const KernelFactory& make_kernel,
                        const SuiteOptions& options = {}) {
  using Status = CaseResult::Status;
  const CaseResult result = test_case.run(make_kernel, options);
  const bool needs_gpu = std::getenv("ULPWISE_REQUIRE_GPU") != nullptr;
  if (result.status == Status::failed || (result.status == Status::no_device && needs_gpu))
    FAIL() << result.account;
  if (result.status != Status::passed) GTEST_SKIP() << result.account;
  std::cout << result.account;
}

}  // namespace ulpwise

// One test for each case of `op` in `suite`. KernelClass derives from ulpwise::Kernel. A last,
// optional argument is a ulpwise::SuiteOptions.
#define ULPWISE_SUITE_TESTS(Name, suite, op, KernelClass, ...)                                     \
  class Name : public testing::TestWithParam<ulpwise::SuiteCase> {};                               \
  TEST_P(Name, Case) {                                                                             \
    ulpwise::expect_case(                                                                          \
        GetParam(), [] { return std::make_unique<KernelClass>(); } __VA_OPT__(, ) __VA_ARGS__);    \
  }                                                                                                \
  INSTANTIATE_TEST_SUITE_P(Ulpwise, Name,                                                          \
                           testing::ValuesIn(ulpwise::SuiteCase::all_of(suite, op, #KernelClass)), \
                           [](const auto& info) { return info.param.name(); })
