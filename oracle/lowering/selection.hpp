// Sorting, top-k, and the places of extremes: which ties a kernel may break its own way.
#pragma once

#include "oracle/lowering/symbolic.hpp"

namespace ulpwise::lowering {

// The first `count` elements of `x` along `dim`. NaN is the largest. Places have the rank of `x`.
struct Selection {
  enum class Order {
    any,  // They are a set.
    sorted,
    stable,  // Equal elements keep their order.
  };

  Shape shape() const { return with(x->shape, dim, count); }
  Step value(const Place& place) const;
  // It could be any, where a neighbour is tied with it or within their errors of it.
  Step index(const Place& place) const;
  // The kernel's, if it alone names an element that may stand there; else the exact one.
  Step judged_index(const Place& place) const;
  // `before`, with `values` written to the places of their ranks. It needs an axis along `dim`.
  Step scattered(const Place& place, const Tensor& values, const Tensor& before) const;

  Tensor x;
  int dim = 0;
  std::int64_t count = 1;
  bool descending = true;
  Order order = Order::stable;
  // The kernel's own indices, where it returns them. All that follows then uses its choice.
  Tensor chosen = {};
};

}  // namespace ulpwise::lowering
