// The clauses that a contract can hold.
#pragma once

#include <ulpwise/contract.hpp>
#include <ulpwise/error.hpp>

#include <cstdint>
#include <span>
#include <string_view>

namespace ulpwise {

struct Clause {
  std::string_view name;
  std::string_view meaning;
};

std::span<const Clause> all_clauses();

// Found only once the formula's steps are known. It is the user's mistake, and not the case's.
class MisspeltClause : public BadInput {
 public:
  using BadInput::BadInput;
};

// The N of promoted-fp8-accumulator-N, which is 128 where it is left off. 0 without that clause.
std::int64_t promotion_interval(const Contract& contract);

}  // namespace ulpwise
