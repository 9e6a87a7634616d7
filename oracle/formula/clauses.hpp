// What a contract makes of a formula's steps.
#pragma once

#include <set>

#include "oracle/formula/node.hpp"

namespace ulpwise::engine {

// With the variants and roundings that the contract admits, and no others. A rounding that another
// clause would admit stays as a copy that names it. `sixteen_bit` is the inputs' type of that size.
// Notes the clauses that changed something.
std::vector<NodePtr> under_contract(const std::vector<NodePtr>& roots, const Contract& contract,
                                    const Arithmetic& arithmetic, Type sixteen_bit,
                                    std::set<std::string>& matched);
// With the rewrites that the contract names, of clauses that have not yet matched. The roots are
// those of the outputs. `sixteen_bit` is as in rewrites_of(), and `u` is the compute type's.
std::vector<NodePtr> with_rewrites(const std::vector<NodePtr>& roots,
                                   std::span<const Access::Binding> outputs,
                                   const Contract& contract, std::optional<Type> sixteen_bit,
                                   double u, std::set<std::string>& matched);
// Whether a clause on the arithmetic itself bears on a step that is computed so.
bool bears_on(std::string_view clause, const Node& step, const Arithmetic& arithmetic);

}  // namespace ulpwise::engine
