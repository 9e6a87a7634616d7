#include "kernels/views.hpp"

namespace ulpwise {

device::Index extent_of(const Tensor& tensor, int axis) {
  return tensor.rank() + axis < 0 ? 1 : tensor.shape()[tensor.rank() + axis];
}

device::View view_of(const Problem& problem, std::string_view name,
                     std::initializer_list<int> axes) {
  if (!problem.has(name)) return {};
  const Tensor& tensor = problem.tensor(name);
  device::View view{tensor.data(), tensor.type()};
  device::Index* stride = view.stride;
  for (const int axis : axes) {
    *stride++ = extent_of(tensor, axis) == 1 ? 0 : tensor.strides()[tensor.rank() + axis];
  }
  return view;
}

}  // namespace ulpwise
