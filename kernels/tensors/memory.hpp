// Loads and stores on tensors whose type is known only at run time.
#pragma once

#include "kernels/tensors/types.hpp"
#include "kernels/tensors/view.hpp"

namespace ulpwise::device {

template <typename T>
ULPWISE_DEVICE T& element(const View& view, Index offset) {
  return static_cast<T*>(view.data)[offset];
}

// The view is fp32, fp16, bf16 or fp8, here and in store(). This also reads int8.
ULPWISE_DEVICE float load(const View& view, Index offset) {
  switch (view.type) {
    case Type::fp32: return element<float>(view, offset);
    case Type::fp16: return widen(element<Fp16>(view, offset));
    case Type::bf16: return widen(element<Bf16>(view, offset));
    case Type::int8: return element<std::int8_t>(view, offset);
    default: return widen_fp8(element<std::uint8_t>(view, offset), view.type);
  }
}

ULPWISE_DEVICE void store(const View& view, Index offset, float value) {
  switch (view.type) {
    case Type::fp32: element<float>(view, offset) = value; break;
    case Type::fp16: element<Fp16>(view, offset) = narrow<Fp16>(value); break;
    case Type::bf16: element<Bf16>(view, offset) = narrow<Bf16>(value); break;
    default: element<std::uint8_t>(view, offset) = narrow_fp8(value, view.type);
  }
}

ULPWISE_DEVICE float load_or(float absent, const View& view, Index offset) {
  return view ? load(view, offset) : absent;
}

ULPWISE_DEVICE Index load_index(const View& view, Index offset) {
  if (view.type == Type::int32) return element<std::int32_t>(view, offset);
  return element<std::int64_t>(view, offset);
}

}  // namespace ulpwise::device
