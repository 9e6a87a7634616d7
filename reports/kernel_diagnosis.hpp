// One diagnosis for a kernel, from all its failures. A cause that is only one of several in each
// case may still be the only one that fits them all.
#pragma once

#include "reports/record.hpp"

namespace ulpwise {

struct KernelDiagnosis {
  std::int64_t failures = 0;
  std::optional<Cause> cause;      // With its evidence in the first failure that it fits.
  std::int64_t fitting = 0;        // Failures that have it among their causes.
  std::vector<std::string> alike;  // Causes that fit all of those too.
  std::map<std::string, std::int64_t> others;  // The first causes of the remaining failures.
};

KernelDiagnosis diagnosis_from(std::span<const Findings> failures);
// By kernel, for those with a failure that is not a known one.
std::map<std::string, KernelDiagnosis> diagnoses_in(std::span<const Record> records);
std::string describe(const KernelDiagnosis& diagnosis);

}  // namespace ulpwise
