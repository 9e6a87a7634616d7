// The clauses that a contract can hold.
#pragma once

#include <span>
#include <string_view>

namespace ulpwise {

struct Clause {
  std::string_view name;
  std::string_view meaning;
};

std::span<const Clause> all_clauses();

}  // namespace ulpwise
