// A formula as the judge and the references see it.
#pragma once

#include <ulpwise/formula.hpp>

#include "oracle/operation.hpp"

namespace ulpwise {

// These speak of the outputs that the formula's problem holds, and throw BadInput.
std::unique_ptr<Operation> make_formula_operation(const Formula& formula,
                                                  const Evaluation& evaluation);
// Computed in fp32 as written, and returned in fp64 tensors. Those of the named values that it has
// are rounded to the given types.
Tensors outputs_in_fp32(Formula formula, const std::map<std::string, Type>& stored = {});

// Of every output that it defines, in order.
std::vector<std::pair<std::string, Shape>> output_shapes(const Formula& formula);

}  // namespace ulpwise
