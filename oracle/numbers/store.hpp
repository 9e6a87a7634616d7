// Rounds doubles to nearest and writes them into a tensor, a run at a time.
#pragma once

#include <ulpwise/tensor.hpp>

#include <span>
#include <vector>

namespace ulpwise {

// Writes, from `offset` on, the values that plainly round to one finite number throughout their
// radius; an exact zero is written as +0. Returns the places of the others, which are the caller's
// to write.
std::vector<std::int64_t> store_certain(const Tensor& tensor, std::int64_t offset,
                                        std::int64_t stride, std::span<const double> values,
                                        std::span<const double> radii);

}  // namespace ulpwise
