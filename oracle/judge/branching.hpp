// Finds which way a kernel made the choices that are in doubt, so that it is judged by that.
#pragma once

#include <map>
#include <optional>

#include "oracle/judge/output_cast.hpp"
#include "oracle/operation.hpp"

namespace ulpwise {

// By row: the values and budgets of the outcome that it matches, or is nearest to. Where there are
// too many outcomes to try them all, an element has none, and keeps the budget that spans them.
using ChosenOutcomes = std::map<std::int64_t, std::vector<std::optional<Expectation>>>;

// For those of the rows that a choice in doubt reaches. `got` is row-major.
ChosenOutcomes outcomes_chosen(const Patch& patch, std::span<const std::int64_t> rows,
                               const Tensor& got, const OutputCast& cast);

}  // namespace ulpwise
