// What a sound kernel may do with a convolution, whether that is named, traced or one's own.
#pragma once

#include "oracle/formula/program.hpp"

namespace ulpwise::engine {

// A dot whose first operand is windows, which are gathered along the sum. Its second is the filter.
// In a filter's gradient, dy plays that part.
bool is_convolution(const Node& node);
// With the errors of Winograd's transforms, if it is a convolution's sum and the contract has such
// a clause. `u` is the compute type's. Notes the clauses that it follows.
NodePtr by_winograd(const NodePtr& node, const Contract& contract, double u, Type sixteen_bit,
                    std::set<std::string>& matched);
// Whether a filter that is not finite meets padding. Some kernels multiply those zeros, which gives
// NaN, and others skip them.
bool pads_infinite_filter(const Program& program);

}  // namespace ulpwise::engine
