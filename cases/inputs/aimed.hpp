// The keys that act on a case's inputs once they are made: `within` and `aim`.
#pragma once

#include "cases/inputs/generate.hpp"
#include "cases/keys.hpp"
#include "oracle/aiming/aiming.hpp"

namespace ulpwise {

// "tie:3+overflow:7", and "x:-10:10+rows:1:64".
std::string spell_aim(std::string_view value, const CaseKey& key);
std::string spell_within(std::string_view value, const CaseKey& key);

// The names of its aims, in order.
std::vector<std::string> aims_of(const Case& test_case);
// What `within` says of a tensor or a key.
Bounds bounds_of(const Case& test_case, std::string_view name);
// Whether its keys are. Throws BadInput if `within` names what the operation lacks.
bool is_within_bounds(const Case& test_case);

// It reads the very tensors of `inputs`. Empty if the reference does not take them.
std::optional<Formula> formula_for(const Case& test_case, const Inputs& inputs);

inline constexpr std::string_view nothing_to_aim_at = "the formula has no step for the aim";
// Brings them within bounds, and aims them. Throws BadInput if there is nothing to aim at.
void aim_inputs(const Case& test_case, Inputs& inputs);

}  // namespace ulpwise
