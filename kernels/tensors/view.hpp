#pragma once

#include <ulpwise/type.hpp>

#include <cstdint>

namespace ulpwise::device {

// Every count and offset that grows with the problem.
using Index = std::int64_t;

// A tensor as a kernel sees it. An absent one has no data, and a broadcast axis has stride 0.
struct View {
  void* data = nullptr;
  Type type = Type::fp32;
  Index stride[4] = {};

  constexpr explicit operator bool() const { return data != nullptr; }
  constexpr Index offset(Index i, Index j = 0, Index k = 0, Index l = 0) const {
    return i * stride[0] + j * stride[1] + k * stride[2] + l * stride[3];
  }
};

constexpr Index steps_in(Index count, Index step) { return (count + step - 1) / step; }

}  // namespace ulpwise::device
