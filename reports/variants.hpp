// A run's results by each variant of a kernel, such as a library's solutions.
#pragma once

#include <set>
#include <span>

#include "reports/record.hpp"

namespace ulpwise {

VariantResult result_of_variant(std::string name, const Record& record);

struct VariantTally {
  std::string kernel, name;
  std::int64_t passed = 0, failed = 0, unjudged = 0;
  double worst_share = 0;
  std::set<std::string> causes;
};

// Those with most failures first, and then those that used most of a budget.
std::vector<VariantTally> variants_in(std::span<const Record> records);
// A line for each kernel that has variants, and for the first of those that fail.
std::vector<std::string> remarks_on_variants(std::span<const Record> records);

}  // namespace ulpwise
