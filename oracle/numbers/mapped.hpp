#pragma once

#include <ulpwise/tensor.hpp>

#include <functional>

namespace ulpwise {

// A new tensor of `type`, with function(value, index) of each element, rounded to it.
Tensor mapped(const Tensor& tensor, Type type,
              const std::function<double(double, std::int64_t)>& function);

}  // namespace ulpwise
