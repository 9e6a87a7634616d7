// The terms of a sum or a dot product, one run for each element of its result.
#pragma once

#include "oracle/diagnosis/piece.hpp"

namespace ulpwise::engine {

// Gives each term of the sum the weight that its index has.
using Weight = std::function<double(double index, const Parameters&)>;
Change weighted(const Piece& piece, int sum, const Weight& weight);

void write_products(std::span<const double> x, const double* y, double* products);

// function(terms, first factors) for each element of the step, in row-major order.
template <typename Function>
Array over_terms(const Box& box, const Step& step, const Array& first, const Array& second,
                 Function function) {
  const int axis = step.along[0];
  const auto count = static_cast<std::size_t>(box.count[axis]);
  const Array x = box.with_innermost(first, axis), y = box.with_innermost(second, axis);
  std::vector<std::int64_t> y_offsets;
  const Order order = order_of(step.axes);
  box.for_each_offset(order, y.strides, [&](std::int64_t offset) { y_offsets.push_back(offset); });
  Array result = box.make(order);
  std::vector<double> terms(count);
  std::size_t next = 0;
  box.for_each_offset(order, x.strides, [&](std::int64_t offset) {
    const std::span<const double> factors(x.data + offset, count);
    write_products(factors, y.data + y_offsets[next], terms.data());
    result.data[next++] = function(std::span<const double>(terms), factors);
  });
  return result;
}

template <typename Function>
Array over_terms(const Site& site, Function function) {
  const Step& step = site.values.program[site.step];
  return over_terms(site.box(), step, site.operand(0),
                    step.operands.size() > 1 ? site.operand(1) : scalar(1), function);
}

}  // namespace ulpwise::engine
