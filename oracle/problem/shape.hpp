// Arithmetic on shapes, checked against overflow, and the checks that operations make on them.
#pragma once

#include <ulpwise/problem.hpp>

#include <string>

namespace ulpwise {

constexpr std::size_t max_rank = 8;
constexpr std::int64_t max_elements = std::int64_t{1} << 40;
constexpr std::int64_t max_steps = 1'000'000;  // Of a formula.

constexpr std::int64_t ceil_div(std::int64_t count, std::int64_t step) {
  return (count + step - 1) / step;
}

// Throws BadInput past the limits above.
std::int64_t element_count(const Shape& shape);
Shape row_major_strides(const Shape& shape);
Shape position_of(std::int64_t index, const Shape& shape);
std::string shape_text(const Shape& shape);

// `axes` spells out what is wanted, as in "B,Hq,Sq,D".
void require_rank(const Problem& problem, std::string_view name, int rank, std::string_view axes);
void require_shape(const Problem& problem, std::string_view name, const Shape& shape,
                   std::string_view axes);
// The tensor repeated to `shape` through zero strides, by NumPy's rules.
Tensor broadcast(const Problem& problem, std::string_view name, const Shape& shape,
                 std::string_view axes);
// The tensor with axes `first` and `second` exchanged.
Tensor transposed(const Tensor& tensor, int first, int second);

}  // namespace ulpwise
