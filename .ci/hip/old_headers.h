// What the headers of HIP 5.2 expect, and recent compilers and device libraries no longer have.
// It serves only to compile: no code that was built with it is run.
#pragma once

#ifdef __GFX9__
#define __AMDGCN_WAVEFRONT_SIZE 64
#else
#define __AMDGCN_WAVEFRONT_SIZE 32
#endif

using HalfPair = _Float16 __attribute__((ext_vector_type(2)));
extern "C" {
__attribute__((device)) double __ocml_ceil_f64(double);
__attribute__((device)) double __ocml_floor_f64(double);
__attribute__((device)) double __ocml_rint_f64(double);
__attribute__((device)) float __ockl_fdot2(HalfPair, HalfPair, float, bool);
}

// This header declares nothing while the compiler's own wrapper seems to be there.
#undef __CLANG_HIP_RUNTIME_WRAPPER_INCLUDED__
#include <hip/amd_detail/hip_fp16_math_fwd.h>
#define __CLANG_HIP_RUNTIME_WRAPPER_INCLUDED__ 1
#include <hip/amd_detail/device_library_decls.h>

extern "C" __attribute__((device)) inline void __atomic_work_item_fence(__cl_mem_fence_flags,
                                                                        __memory_order,
                                                                        __memory_scope) {
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "");
}
