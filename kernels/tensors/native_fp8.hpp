// The chip's own fp8 conversions, in whichever flavour it has. Only bring-up uses them.
#pragma once

#include "kernels/tensors/types.hpp"

namespace ulpwise::device {

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890

ULPWISE_DEVICE bool has_native_fp8() { return true; }

ULPWISE_DEVICE float widen_native_fp8(unsigned code, bool e5m2) {
  const auto pair = static_cast<std::uint16_t>(code);
  unsigned halves = 0;
  if (e5m2) {
    asm("cvt.rn.f16x2.e5m2x2 %0, %1;" : "=r"(halves) : "h"(pair));
  } else {
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(pair));
  }
  return widen(Fp16{static_cast<std::uint16_t>(halves)});
}

ULPWISE_DEVICE unsigned narrow_native_fp8(float x, bool e5m2) {
  std::uint16_t pair = 0;
  if (e5m2) {
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(x));
  } else {
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(x));
  }
  return pair & 0xff;
}

#elif defined(__gfx942__) || defined(__gfx950__) || defined(ULPWISE_RDNA4)

ULPWISE_DEVICE bool has_native_fp8() { return true; }

ULPWISE_DEVICE float widen_native_fp8(unsigned code, bool e5m2) {
  return e5m2 ? __builtin_amdgcn_cvt_f32_bf8(code, 0) : __builtin_amdgcn_cvt_f32_fp8(code, 0);
}

ULPWISE_DEVICE unsigned narrow_native_fp8(float x, bool e5m2) {
  return 0xff & (e5m2 ? __builtin_amdgcn_cvt_pk_bf8_f32(x, x, 0, false)
                      : __builtin_amdgcn_cvt_pk_fp8_f32(x, x, 0, false));
}

#elif defined(__CUDACC__) || defined(__HIP__)

ULPWISE_DEVICE bool has_native_fp8() { return false; }
ULPWISE_DEVICE float widen_native_fp8(unsigned /*code*/, bool /*e5m2*/) { return NAN; }
ULPWISE_DEVICE unsigned narrow_native_fp8(float /*x*/, bool /*e5m2*/) { return 0; }

#else

inline bool has_native_fp8() { return host::running.fp8 != host::Fp8::none; }

inline Type native_fp8_type(bool e5m2) {
  if (host::running.fp8 == host::Fp8::fnuz) return e5m2 ? Type::e5m2fnuz : Type::e4m3fnuz;
  return e5m2 ? Type::e5m2 : Type::e4m3;
}

inline float widen_native_fp8(unsigned code, bool e5m2) {
  return widen_fp8(code, native_fp8_type(e5m2));
}

inline unsigned narrow_native_fp8(float x, bool e5m2) {
  const float most = largest_finite(native_fp8_type(e5m2));
  return narrow_fp8(fabsf(x) > most ? copysignf(most, x) : x, native_fp8_type(e5m2));
}

#endif

}  // namespace ulpwise::device
