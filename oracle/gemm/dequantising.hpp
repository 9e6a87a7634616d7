// What a kernel loses by rounding a scaled operand to 16 bits before it multiplies.
#pragma once

#include "oracle/gemm/operand.hpp"

namespace ulpwise {

// The unit roundoff of that type; 0 for an operand that is not dequantised.
double dequantising_roundoff(const Operand& operand);

// The error that those roundings really make in the dot product of `values`, a line of `operand`,
// with `other`. A kernel may apply each scale that is constant along K before or after it rounds.
double dequantising_loss(const Operand& operand, std::int64_t line, std::span<const double> values,
                         std::span<const double> other);

}  // namespace ulpwise
