#include "oracle/problem/shape.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "oracle/problem/text.hpp"

namespace ulpwise {

std::int64_t element_count(const Shape& shape) {
  if (shape.size() > max_rank)
    refuse("{} axes are more than the limit of {}", shape.size(), max_rank);
  // Empty axes count as 1 against the limit, so that products of the others cannot overflow.
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) {
    if (extent < 0) refuse("shape {} has a negative extent", shape_text(shape));
    if (extent > max_elements / count) {
      refuse("shape {} is over the limit of 2^40 elements", shape_text(shape));
    }
    count *= std::max<std::int64_t>(extent, 1);
  }
  return std::find(shape.begin(), shape.end(), 0) == shape.end() ? count : 0;
}

Shape row_major_strides(const Shape& shape) {
  element_count(shape);
  Shape strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;) {
    strides[axis - 1] = strides[axis] * std::max<std::int64_t>(shape[axis], 1);
  }
  return strides;
}

Shape position_of(std::int64_t index, const Shape& shape) {
  Shape position(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    position[axis] = index % shape[axis];
  }
  return position;
}

std::string shape_text(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

void require_rank(const Problem& problem, std::string_view name, int rank, std::string_view axes) {
  const Tensor& tensor = problem.tensor(name);
  if (tensor.rank() != rank) {
    refuse("tensor '{}' has shape {}, but must have {} axes ({})", name, shape_text(tensor.shape()),
           rank, axes);
  }
}

void require_shape(const Problem& problem, std::string_view name, const Shape& shape,
                   std::string_view axes) {
  const Tensor& tensor = problem.tensor(name);
  if (tensor.shape() != shape) {
    refuse("tensor '{}' has shape {}, but the other tensors call for {} ({})", name,
           shape_text(tensor.shape()), shape_text(shape), axes);
  }
}

Tensor broadcast(const Problem& problem, std::string_view name, const Shape& shape,
                 std::string_view axes) {
  const Tensor& tensor = problem.tensor(name);
  Shape strides(shape.size(), 0);
  const int added = static_cast<int>(shape.size()) - tensor.rank();
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const std::int64_t extent = tensor.shape()[axis];
    if (added < 0 || (extent != 1 && extent != shape[added + axis])) {
      refuse("tensor '{}' has shape {}, which does not broadcast to {} ({})", name,
             shape_text(tensor.shape()), shape_text(shape), axes);
    }
    if (extent != 1) strides[added + axis] = tensor.strides()[axis];
  }
  return tensor.restrided(shape, strides);
}

Tensor transposed(const Tensor& tensor, int first, int second) {
  Shape shape = tensor.shape();
  Shape strides = tensor.strides();
  std::swap(shape[first], shape[second]);
  std::swap(strides[first], strides[second]);
  return tensor.restrided(shape, strides);
}

}  // namespace ulpwise
