// The ordinary algebra by which a sound kernel may depart from a formula as it is written. Each
// rule adds the roundings of the other form. The operations of the catalogue state their own.
#pragma once

#include "oracle/formula/node.hpp"

namespace ulpwise::engine {

std::vector<NodePtr> with_ordinary_algebra(const std::vector<NodePtr>& roots);
// What lies under a value's names and constant factors.
const Node& unscaled(const Node& value);
// Whether a kernel may move this product's scale into the terms of its other operand.
bool may_move_scale(const Node& product, std::size_t operand);

// x - shift, where a kernel may round the shift first: by scaling it, or by adding a logarithm.
Value rounded_at_shift(const Value& difference, const Value& shift);

}  // namespace ulpwise::engine
