// One thread runs at a time, so a plain access is atomic. Each of these first lets all others run,
// so that a thread may spin on one, and so that they land in no fixed order.
#pragma once

#include <cstring>
#include <type_traits>

#include "launch.hpp"

namespace ulpwise::hip_on_host {

// So that only the address decides the type.
template <typename T>
using Operand = typename std::remove_cv<T>::type;

inline void yield() { registers.device->yield(); }

}  // namespace ulpwise::hip_on_host

#define ULPWISE_ATOMIC(name, result)                           \
  template <typename T>                                        \
  T name(T* address, ulpwise::hip_on_host::Operand<T> value) { \
    ulpwise::hip_on_host::yield();                             \
    const T old = *address;                                    \
    *address = result;                                         \
    return old;                                                \
  }
ULPWISE_ATOMIC(atomicAdd, old + value)
ULPWISE_ATOMIC(unsafeAtomicAdd, old + value)
ULPWISE_ATOMIC(atomicSub, old - value)
ULPWISE_ATOMIC(atomicExch, value)
ULPWISE_ATOMIC(atomicMin, value < old ? value : old)
ULPWISE_ATOMIC(atomicMax, value > old ? value : old)
ULPWISE_ATOMIC(atomicAnd, (old & value))
ULPWISE_ATOMIC(atomicOr, old | value)
ULPWISE_ATOMIC(atomicXor, old ^ value)
ULPWISE_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
ULPWISE_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)
#undef ULPWISE_ATOMIC

template <typename T>
T atomicCAS(T* address, ulpwise::hip_on_host::Operand<T> expected,
            ulpwise::hip_on_host::Operand<T> value) {
  ulpwise::hip_on_host::yield();
  const T old = *address;
  if (std::memcmp(&old, &expected, sizeof old) == 0) *address = value;
  return old;
}

inline void __threadfence() { ulpwise::hip_on_host::yield(); }
inline void __threadfence_block() { ulpwise::hip_on_host::yield(); }
inline void __threadfence_system() { ulpwise::hip_on_host::yield(); }
#define __builtin_amdgcn_s_sleep(cycles) __threadfence()
