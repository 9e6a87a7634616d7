#pragma once

#include <ulpwise/problem.hpp>

#include <initializer_list>

#include "kernels/tensors/view.hpp"

namespace ulpwise {

constexpr int no_axis = -100;

// The view whose axis i is the tensor's `axes[i]`, counted from the end as in -1. An axis that the
// tensor lacks, or has with length 1, is broadcast. An absent tensor gives an absent view.
device::View view_of(const Problem& problem, std::string_view name,
                     std::initializer_list<int> axes);

// The length of such an axis; 1 if the tensor lacks it.
device::Index extent_of(const Tensor& tensor, int axis);

}  // namespace ulpwise
