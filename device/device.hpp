// The device layer: all that a kernel may use of the machine that it runs on.
//
// A kernel is a "program": a trivially copyable struct with a member type `Shared`, its shared
// memory, and `ULPWISE_DEVICE void operator()(Shared&) const`, the body of one thread. Each target
// defines, in ulpwise::device:
//
//   launch(program, workgroups, threads, stream)
//   thread_index(), thread_count(), workgroup_index(), workgroup_count(), wave_size()
//   barrier()                       all threads of the workgroup
//   shuffle_xor(value, mask)        all lanes of the wave
//   atomic_add(address, value)      for unsigned and float; returns the old value
//   fence()                         orders this thread's accesses for other workgroups
//   set_flag(flag, value), wait_for_flag(flag, stalled)
//   trap()
//   fast_exp2(x), fast_log2(x), fast_reciprocal(x), fast_tanh(x)
//
// No target contracts a * b + c, so a kernel that wants an FMA writes fmaf.
#pragma once

#if defined(__CUDACC__) || defined(__HIP__)
#include "device/gpu/primitives.hpp"
#else
#include "device/host/primitives.hpp"
#endif

#include <limits>

namespace ulpwise::device {

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float log2_e = 1.44269504088896340736F;
constexpr float ln_2 = 0.69314718055994530942F;

ULPWISE_DEVICE int lane_index() { return thread_index() & (wave_size() - 1); }
ULPWISE_DEVICE int wave_index() { return thread_index() >> (wave_size() == 64 ? 6 : 5); }

ULPWISE_DEVICE float fast_exp(float x) { return fast_exp2(x * log2_e); }

// What to subtract from scores whose maximum is `max`: -inf minus -inf would be NaN.
ULPWISE_DEVICE float finite_or_zero(float max) { return max == -infinity ? 0 : max; }

// Butterflies over each aligned group of `lanes` lanes. Every lane of a group gets the same bits.
ULPWISE_DEVICE float max_across(int lanes, float value) {
  for (int mask = 1; mask < lanes; mask *= 2) value = fmaxf(value, shuffle_xor(value, mask));
  return value;
}

ULPWISE_DEVICE float sum_across(int lanes, float value) {
  for (int mask = 1; mask < lanes; mask *= 2) value += shuffle_xor(value, mask);
  return value;
}

}  // namespace ulpwise::device
