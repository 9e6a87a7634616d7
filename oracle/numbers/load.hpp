// Reads a tensor's elements as doubles. Offsets and strides count elements from its first.
#pragma once

#include <ulpwise/tensor.hpp>

#include "oracle/numbers/matrix.hpp"

namespace ulpwise {

double load(const Tensor& tensor, std::int64_t offset);
void load(const Tensor& tensor, std::int64_t offset, std::int64_t stride, std::span<double> out);

// The hardware does not foresee short runs that lie far apart. Ask for each so many runs ahead.
constexpr std::int64_t runs_ahead = 4, longest_prefetched = 512;
void prefetch(const Tensor& tensor, std::int64_t offset, std::int64_t stride, std::int64_t count);

// The tensor itself where it is row-major, and otherwise a copy that is, which stays on a GPU.
Tensor row_major(const Tensor& tensor);

}  // namespace ulpwise
