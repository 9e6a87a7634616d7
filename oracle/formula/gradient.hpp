// Reverse-mode differentiation. A gradient is itself a formula, so it gets references and budgets
// as any other does.
#pragma once

#include "oracle/formula/node.hpp"

namespace ulpwise::engine {

// The derivative of the sum of y * dy by each of `xs`. They share their common steps.
std::vector<Value> gradients(const Value& y, const Value& dy, const std::vector<Value>& xs);

}  // namespace ulpwise::engine
