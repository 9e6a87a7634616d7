// The device layer on `hip` and `cuda`. device.hpp describes it.
#pragma once

#include <cmath>
#include <cstdint>

#include "device/gpu/runtime.hpp"

#define ULPWISE_DEVICE __device__ inline
#define ULPWISE_UNROLL _Pragma("unroll")
#define ULPWISE_ROLLED _Pragma("unroll 1")
#define ULPWISE_OUT_OF_LINE __device__ __attribute__((noinline)) inline

// The chips that share a matrix unit. gfx1170 and gfx1250 have others.
#if defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
#define ULPWISE_CDNA
#elif defined(__gfx1100__) || defined(__gfx1101__) || defined(__gfx1102__) || \
    defined(__gfx1103__) || defined(__gfx1150__) || defined(__gfx1151__) ||   \
    defined(__gfx1152__) || defined(__gfx1153__) || defined(__gfx11_generic__)
#define ULPWISE_RDNA3
#elif defined(__gfx1200__) || defined(__gfx1201__) || defined(__gfx12_generic__)
#define ULPWISE_RDNA4
#endif

namespace ulpwise::device {

constexpr int most_threads = 256;

template <typename Program>
__global__ void __launch_bounds__(most_threads) run_program(const Program program) {
  __shared__ typename Program::Shared shared;
  program(shared);
}

template <typename Program>
void launch(const Program& program, std::int64_t workgroups, int threads, void* stream) {
  if (workgroups == 0) return;
  if (workgroups > INT32_MAX) throw std::length_error("the grid has 2^31 workgroups or more");
  run_program<<<workgroups, threads, 0, static_cast<hipStream_t>(stream)>>>(program);
  require_launched();
}

ULPWISE_DEVICE int thread_index() { return threadIdx.x; }
ULPWISE_DEVICE int thread_count() { return blockDim.x; }
ULPWISE_DEVICE std::int64_t workgroup_index() { return blockIdx.x; }
ULPWISE_DEVICE std::int64_t workgroup_count() { return gridDim.x; }
ULPWISE_DEVICE void barrier() { __syncthreads(); }
ULPWISE_DEVICE void fence() { __threadfence(); }

#if defined(__HIP__)

// CDNA and GCN run 64 lanes. HIP runs 32 on everything later.
#if defined(__GFX8__) || defined(__GFX9__)
constexpr int wave_size() { return 64; }
#else
constexpr int wave_size() { return 32; }
#endif

ULPWISE_DEVICE float shuffle_xor(float value, int mask) { return __shfl_xor(value, mask); }
ULPWISE_DEVICE void trap() { __builtin_trap(); }
ULPWISE_DEVICE void pause() { __builtin_amdgcn_s_sleep(32); }
// v_exp_f32, with the scaling that keeps subnormal results.
ULPWISE_DEVICE float fast_exp2(float x) { return exp2f(x); }
ULPWISE_DEVICE float fast_reciprocal(float x) { return __builtin_amdgcn_rcpf(x); }
ULPWISE_DEVICE float fast_log2(float x) { return log2f(x); }
ULPWISE_DEVICE float fast_tanh(float x) { return tanhf(x); }

#else

constexpr int wave_size() { return 32; }

ULPWISE_DEVICE float shuffle_xor(float value, int mask) {
  return __shfl_xor_sync(0xffffffff, value, mask);
}
ULPWISE_DEVICE void trap() { __trap(); }
ULPWISE_DEVICE void pause() { __nanosleep(1000); }
ULPWISE_DEVICE float fast_exp2(float x) {
  asm("ex2.approx.f32 %0, %0;" : "+f"(x));
  return x;
}
ULPWISE_DEVICE float fast_log2(float x) {
  asm("lg2.approx.f32 %0, %0;" : "+f"(x));
  return x;
}
ULPWISE_DEVICE float fast_tanh(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}
ULPWISE_DEVICE float fast_reciprocal(float x) {
  asm("rcp.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

#endif

ULPWISE_DEVICE unsigned atomic_add(unsigned* address, unsigned value) {
  return atomicAdd(address, value);
}

// The native float atomics flush subnormals on NVIDIA and on some AMD chips. A retry here means
// that another thread has finished, so the loop ends.
ULPWISE_DEVICE float atomic_add(float* address, float value) {
  auto* word = reinterpret_cast<unsigned*>(address);
  for (unsigned expected = 0;;) {
    const float old = __uint_as_float(expected);
    const unsigned found = atomicCAS(word, expected, __float_as_uint(old + value));
    if (found == expected) return old;
    expected = found;
  }
}

ULPWISE_DEVICE void set_flag(unsigned* flag, unsigned value) { atomicExch(flag, value); }

// Gives up after some seconds and sets `stalled`, which ends every other wait at once and makes
// Target::synchronize throw. So no kernel can hold the device for ever.
ULPWISE_DEVICE void wait_for_flag(unsigned* flag, unsigned* stalled) {
  constexpr int most_polls = 1 << 22;
  for (int poll = 0; poll < most_polls && atomicAdd(stalled, 0) == 0; ++poll) {
    if (atomicAdd(flag, 0) != 0) return;
    pause();
  }
  set_flag(stalled, 1);
}

}  // namespace ulpwise::device
