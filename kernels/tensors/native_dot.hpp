// One dot product on the chip's fp8 or tf32 matrix instruction. Only bring-up uses them.
//
// Every row of A is given the same values, and every column of B, so every element of D is the
// answer. All 128 threads of a workgroup call these together. A depth is the instruction's k, or 0
// where this build has none.
#pragma once

#include "kernels/tensors/types.hpp"

#if !defined(__CUDACC__) && !defined(__HIP__)
#include "device/host/scheduler.hpp"
#include "kernels/tensors/native_fp8.hpp"
#endif

namespace ulpwise::device {

constexpr int longest_dot = 32;

// In shared memory.
struct DotOperands {
  float a[longest_dot], b[longest_dot];
  std::uint8_t a_codes[longest_dot], b_codes[longest_dot];  // The same, as the chip's own fp8.
  alignas(16) std::uint8_t b_tile[8 * longest_dot];         // Room for wgmma's copy of B.
};

template <typename Register, typename T>
ULPWISE_DEVICE Register register_at(const T* values, int first) {
  Register packed;
  __builtin_memcpy(&packed, values + first, sizeof packed);
  return packed;
}

#if defined(__CUDA_ARCH__)

ULPWISE_DEVICE int tf32_dot_depth() { return 8; }

// Each lane of four holds one word of each half of k. A's two registers for a half are two rows.
#define ULPWISE_MMA_DOT(shape_and_types, a, b, per_word)                              \
  asm volatile("mma.sync.aligned." shape_and_types                                    \
               ".f32 {%0, %1, %2, %3}, {%4, %4, %5, %5}, {%6, %7}, {%0, %1, %2, %3};" \
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                       \
               : "r"(register_at<unsigned>(a, lane_index() % 4 * per_word)),          \
                 "r"(register_at<unsigned>(a, (lane_index() % 4 + 4) * per_word)),    \
                 "r"(register_at<unsigned>(b, lane_index() % 4 * per_word)),          \
                 "r"(register_at<unsigned>(b, (lane_index() % 4 + 4) * per_word)))

ULPWISE_DEVICE float tf32_dot(const DotOperands& x, float c) {
  float d[4] = {c, c, c, c};
  ULPWISE_MMA_DOT("m16n8k8.row.col.f32.tf32.tf32", x.a, x.b, 1);
  return d[0];
}

#elif defined(__gfx942__)

ULPWISE_DEVICE int tf32_dot_depth() { return 8; }

ULPWISE_DEVICE float tf32_dot(const DotOperands& x, float c) {
  using Two = float __attribute__((ext_vector_type(2)));
  using Four = float __attribute__((ext_vector_type(4)));
  const int k = lane_index() / 16 * 2;
  return __builtin_amdgcn_mfma_f32_16x16x8_xf32(register_at<Two>(x.a, k), register_at<Two>(x.b, k),
                                                Four(c), 0, 0, 0)[0];
}

#elif defined(__CUDACC__) || defined(__HIP__)

ULPWISE_DEVICE int tf32_dot_depth() { return 0; }
ULPWISE_DEVICE float tf32_dot(const DotOperands& /*x*/, float /*c*/) { return NAN; }

#else

inline int tf32_dot_depth() { return host::running.scheduler->unit().tf32_dot.depth; }

inline float tf32_dot(DotOperands x, float c) {
  for (float* values : {x.a, x.b}) {
    for (int k = 0; k < longest_dot; ++k)
      values[k] = same_bits<float>(same_bits<unsigned>(values[k]) >> 13 << 13);
  }
  return host::running.scheduler->unit().tf32_dot(x.a, x.b, c);
}

#endif

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)

ULPWISE_DEVICE int fp8_dot_depth() { return 32; }

#define ULPWISE_WGMMA(type)                                                                      \
  asm volatile(                                                                                  \
      "{\n.reg .pred adds;\nsetp.ne.b32 adds, 1, 0;\nwgmma.fence.sync.aligned;\n"                \
      "wgmma.mma_async.sync.aligned.m64n8k32.f32." type "." type                                 \
      " {%0, %1, %2, %3}, {%4, %4, %5, %5}, %6, adds, 1, 1;\n"                                   \
      "wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0;\n}"                    \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                                           \
      : "r"(register_at<unsigned>(x.a_codes, k)), "r"(register_at<unsigned>(x.a_codes, k + 16)), \
        "l"(descriptor)                                                                          \
      : "memory")

// Hopper's mma.sync widens fp8 and uses the fp16 unit. Libraries use wgmma, which reads B from
// shared memory: for each half of k, 8 columns of 16 bytes.
ULPWISE_DEVICE float fp8_dot(DotOperands& x, float c, bool e5m2) {
  constexpr int half = 128;
  for (int i = thread_index(); i < 2 * half; i += thread_count())
    x.b_tile[i] = x.b_codes[i / half * 16 + i % 16];
  asm volatile("fence.proxy.async;" ::: "memory");
  barrier();
  // The address and two strides, in units of 16 bytes.
  const std::uint64_t descriptor = (__cvta_generic_to_shared(x.b_tile) & 0x3ffff) / 16 |
                                   std::uint64_t{half / 16} << 16 | std::uint64_t{half / 16} << 32;
  const int k = lane_index() % 4 * 4;
  float d[4] = {c, c, c, c};
  if (e5m2) {
    ULPWISE_WGMMA("e5m2");
  } else {
    ULPWISE_WGMMA("e4m3");
  }
  return d[0];
}

#elif defined(__CUDA_ARCH__) && (__CUDA_ARCH__ == 890 || __CUDA_ARCH__ > 900) && \
    CUDART_VERSION >= 12040

ULPWISE_DEVICE int fp8_dot_depth() { return 32; }

ULPWISE_DEVICE float fp8_dot(DotOperands& x, float c, bool e5m2) {
  float d[4] = {c, c, c, c};
  if (e5m2) {
    ULPWISE_MMA_DOT("m16n8k32.row.col.f32.e5m2.e5m2", x.a_codes, x.b_codes, 4);
  } else {
    ULPWISE_MMA_DOT("m16n8k32.row.col.f32.e4m3.e4m3", x.a_codes, x.b_codes, 4);
  }
  return d[0];
}

#elif defined(__gfx942__) || defined(__gfx950__)

ULPWISE_DEVICE int fp8_dot_depth() { return 32; }

ULPWISE_DEVICE float fp8_dot(DotOperands& x, float c, bool e5m2) {
  using Four = float __attribute__((ext_vector_type(4)));
  const int k = lane_index() / 16 * 8;
  const auto a = register_at<long>(x.a_codes, k), b = register_at<long>(x.b_codes, k);
  return e5m2 ? __builtin_amdgcn_mfma_f32_16x16x32_bf8_bf8(a, b, Four(c), 0, 0, 0)[0]
              : __builtin_amdgcn_mfma_f32_16x16x32_fp8_fp8(a, b, Four(c), 0, 0, 0)[0];
}

#elif defined(ULPWISE_RDNA4)

ULPWISE_DEVICE int fp8_dot_depth() { return 16; }

ULPWISE_DEVICE float fp8_dot(DotOperands& x, float c, bool e5m2) {
  using Two = int __attribute__((ext_vector_type(2)));
  using Eight = float __attribute__((ext_vector_type(8)));
  const int k = lane_index() / 16 * 8;
  const auto a = register_at<Two>(x.a_codes, k), b = register_at<Two>(x.b_codes, k);
  return e5m2 ? __builtin_amdgcn_wmma_f32_16x16x16_bf8_bf8_w32_gfx12(a, b, Eight(c))[0]
              : __builtin_amdgcn_wmma_f32_16x16x16_fp8_fp8_w32_gfx12(a, b, Eight(c))[0];
}

#elif defined(__CUDACC__) || defined(__HIP__)

ULPWISE_DEVICE int fp8_dot_depth() { return 0; }
ULPWISE_DEVICE float fp8_dot(DotOperands& /*x*/, float /*c*/, bool /*e5m2*/) { return NAN; }

#else

inline int fp8_dot_depth() { return host::running.scheduler->unit().fp8_dot.depth; }

inline float fp8_dot(DotOperands x, float c, bool e5m2) {
  for (int k = 0; k < longest_dot; ++k) {
    x.a[k] = widen_native_fp8(x.a_codes[k], e5m2);
    x.b[k] = widen_native_fp8(x.b_codes[k], e5m2);
  }
  return host::running.scheduler->unit().fp8_dot(x.a, x.b, c);
}

#endif

}  // namespace ulpwise::device
