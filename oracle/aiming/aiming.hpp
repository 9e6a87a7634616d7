// Inputs that put one step of a formula where kernels go wrong: on a tie, out of range, and so on.
#pragma once

#include <ulpwise/formula.hpp>

#include <span>

#include "oracle/numbers/format.hpp"

namespace ulpwise {

struct Bounds {
  double low = -infinity, high = infinity;
};
// The tensors that may be changed, and within what.
using Freedom = std::vector<std::pair<Tensor, Bounds>>;

inline constexpr std::string_view non_finite_aim = "non-finite";
std::vector<std::string_view> aim_names();

// Changes the formula's own row-major inputs, in place. The seed chooses the step, its elements and
// the input that moves them. False if the formula has no such step, or is too large to hold whole.
// The problem must hold the outputs, if only as shapes. Throws BadInput.
bool aim(const Formula& formula, std::string_view name, std::uint64_t seed, const Freedom& freedom);

// Whether sound kernels agree on these inputs as far as their budgets say. docs/reference/search.md
// lists where they do not.
bool is_common_ground(const Formula& formula, const Contract& contract);

}  // namespace ulpwise
