// GoogleTest on top of ulpwise. docs/reference/cpp.md has examples.
#pragma once

#include <gtest/gtest.h>

#include <ulpwise/suite.hpp>

#include <cstdlib>
#include <iostream>

namespace ulpwise {

// From <ulpwise/formula.hpp>, whose exp, max and Value would be in the way of other tests.
class Formula;
Verdict check(const Formula& formula, const Contract& contract, const CheckOptions& options);

inline testing::AssertionResult assertion_of(const Assessment& found) {
  // GoogleTest shows no message of a success.
  if (found.is_green && found.has_gaps) std::cout << found.account;
  return testing::AssertionResult(found.is_green) << "\n" << found.account;
}

// For EXPECT_TRUE and ASSERT_TRUE. An inconclusive verdict is no success.
inline testing::AssertionResult passes(const Problem& problem, const Contract& contract = {},
                                       const SuiteOptions& options = {}) {
  return assertion_of(
      assess(problem, check(problem, contract, options.check), options.gate, options.strict));
}

inline testing::AssertionResult passes(const Formula& formula, const Contract& contract = {},
                                       const SuiteOptions& options = {}) {
  return assertion_of(
      assess(check(formula, contract, options.check), options.gate, options.strict));
}

inline void PrintTo(const SuiteCase& test_case, std::ostream* stream) {
  *stream << test_case.name();
}

// A missing GPU fails, unless the environment has ULPWISE_ALLOW_NO_GPU=1, which makes it a skip.
inline void expect_case(const SuiteCase& test_case, const KernelFactory& make_kernel,
                        const SuiteOptions& options = {}) {
  using Status = CaseResult::Status;
  const CaseResult result = test_case.run(make_kernel, options);
  const char* allowed = std::getenv("ULPWISE_ALLOW_NO_GPU");
  if (result.status == Status::no_device && (allowed == nullptr || std::string(allowed) != "1"))
    FAIL() << result.account << "\nSet ULPWISE_ALLOW_NO_GPU=1 to skip where there is no GPU.";
  if (result.status == Status::failed) FAIL() << result.account;
  if (result.status != Status::passed) GTEST_SKIP() << result.account;
  std::cout << result.account;
}

}  // namespace ulpwise

// One test for each case of `op` in `suite`, as SuiteCase::all_of() takes them. KernelClass derives
// from ulpwise::Kernel. A last, optional argument is a ulpwise::SuiteOptions.
#define ULPWISE_SUITE_TESTS(Name, suite, op, KernelClass, ...)                                     \
  class Name : public testing::TestWithParam<ulpwise::SuiteCase> {};                               \
  TEST_P(Name, Case) {                                                                             \
    ulpwise::expect_case(                                                                          \
        GetParam(), [] { return std::make_unique<KernelClass>(); } __VA_OPT__(, ) __VA_ARGS__);    \
  }                                                                                                \
  INSTANTIATE_TEST_SUITE_P(Ulpwise, Name,                                                          \
                           testing::ValuesIn(ulpwise::SuiteCase::all_of(suite, op, #KernelClass)), \
                           [](const auto& info) { return info.param.name(); })
