// Barriers, shuffles and votes. Lanes that get to the same line take part in one, so each has a
// last parameter for that.
#pragma once

#include <cstring>
#include <type_traits>

#include "launch.hpp"

namespace ulpwise::hip_on_host {

using Mask = unsigned long long;

template <typename T>
T from_lane(Mask mask, T value, int source, int line) {
  static_assert(sizeof(T) <= 8 && std::is_trivially_copyable_v<T>,
                "the target host lacks shuffles of more than 8 bytes");
  Offer offer{0, source & (registers.wave_size - 1), mask, line};
  std::memcpy(&offer.value, &value, sizeof value);
  const Answer answer = registers.device->exchange(offer);
  std::memcpy(static_cast<void*>(&value), &answer.value, sizeof value);
  return value;
}

// Each gives the lane to read, in a wave that is cut into parts of `width` lanes.
inline int first_of_part(int width) { return registers.lane & ~(width - 1); }
inline int lane_at(int index, int width) { return first_of_part(width) + (index & (width - 1)); }
inline int lane_up(int distance, int width) {
  const int source = registers.lane - distance;
  return source < first_of_part(width) ? registers.lane : source;
}
inline int unless_past_part(int source, int width) {
  return source >= first_of_part(width) + width ? registers.lane : source;
}
inline int lane_down(int distance, int width) {
  return unless_past_part(registers.lane + distance, width);
}
inline int lane_xor(int bits, int width) { return unless_past_part(registers.lane ^ bits, width); }

inline Mask vote(Mask mask, bool yes, int line) {
  return registers.device->exchange({yes, 0, mask, line}).nonzero;
}

}  // namespace ulpwise::hip_on_host

#define ULPWISE_SHUFFLE(name, source)                                                            \
  template <typename T>                                                                          \
  T name##_sync(unsigned long long mask, T value, int by, int width = warpSize,                  \
                int line = __builtin_LINE()) {                                                   \
    return ulpwise::hip_on_host::from_lane(mask, value, ulpwise::hip_on_host::source(by, width), \
                                           line);                                                \
  }                                                                                              \
  template <typename T>                                                                          \
  T name(T value, int by, int width = warpSize, int line = __builtin_LINE()) {                   \
    return name##_sync(0, value, by, width, line);                                               \
  }
ULPWISE_SHUFFLE(__shfl, lane_at)
ULPWISE_SHUFFLE(__shfl_up, lane_up)
ULPWISE_SHUFFLE(__shfl_down, lane_down)
ULPWISE_SHUFFLE(__shfl_xor, lane_xor)
#undef ULPWISE_SHUFFLE

inline unsigned long long __ballot_sync(unsigned long long mask, int yes,
                                        int line = __builtin_LINE()) {
  return ulpwise::hip_on_host::vote(mask, yes != 0, line);
}
inline int __any_sync(unsigned long long mask, int yes, int line = __builtin_LINE()) {
  return __ballot_sync(mask, yes, line) != 0;
}
inline int __all_sync(unsigned long long mask, int yes, int line = __builtin_LINE()) {
  return __ballot_sync(mask, yes == 0, line) == 0;
}
inline unsigned long long __ballot(int yes, int line = __builtin_LINE()) {
  return __ballot_sync(0, yes, line);
}
inline int __any(int yes, int line = __builtin_LINE()) { return __any_sync(0, yes, line); }
inline int __all(int yes, int line = __builtin_LINE()) { return __all_sync(0, yes, line); }
inline unsigned long long __activemask(int line = __builtin_LINE()) { return __ballot(1, line); }
inline void __syncwarp(unsigned long long mask = 0, int line = __builtin_LINE()) {
  __ballot_sync(mask, 1, line);
}
inline unsigned __lane_id() { return ulpwise::hip_on_host::registers.lane; }

inline int __syncthreads_count(int yes) {
  return ulpwise::hip_on_host::registers.device->barrier(yes != 0);
}
inline int __syncthreads_or(int yes) { return __syncthreads_count(yes) != 0; }
inline int __syncthreads_and(int yes) { return __syncthreads_count(yes == 0) == 0; }
inline void __syncthreads() { __syncthreads_count(0); }

inline void __trap() { ulpwise::hip_on_host::registers.device->trap(); }

#define __builtin_amdgcn_s_barrier __syncthreads
#define __builtin_amdgcn_wave_barrier __syncwarp
#define __builtin_amdgcn_wavefrontsize() (+warpSize)
#define __builtin_amdgcn_readfirstlane(value) __shfl(value, __builtin_ctzll(__activemask()))
#define __builtin_amdgcn_sched_barrier(mask) static_cast<void>(0)
