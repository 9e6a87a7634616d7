// From terms to the instructions that compute them.
#pragma once

#include "oracle/gpu/term.hpp"

namespace ulpwise::gpu {

// A term, and whether it is stored or how it is folded.
struct Wanted {
  Term term;
  Op op = Op::store;
};

// Each that they need, after its operands. Constants are left out.
std::vector<Term> terms_for(std::span<const Wanted> wanted);

// Writes the instructions and the constants, and gives the arrays that they read. One more array
// follows those for each that is wanted, and those to fold must come last. Empty if they do not
// fit.
std::optional<std::vector<Strided>> assemble(std::span<const Wanted> wanted, Fused& job);

}  // namespace ulpwise::gpu
