// The device's functions that the C library lacks. The fast ones take the same steps as HIP's, on
// the C library's exp2 and log2: they have that scaling's error, and not a chip's own.
#pragma once

#include <assert.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>

#include <algorithm>
#include <cstring>
#include <type_traits>

namespace ulpwise::hip_on_host {

template <typename To, typename From>
To bits_as(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(static_cast<void*>(&to), &from, sizeof to);
  return to;
}

inline float fast_exp(float x) { return exp2f(x * 0x1.715476p+0F); }  // log2(e)
inline float fast_log(float x) { return log2f(x) * 0x1.62e43p-1F; }   // ln(2)
// A GPU's conversion saturates, and makes 0 of a NaN.
inline int saturated(float whole) {
  if (whole != whole) return 0;
  return static_cast<int>(std::clamp<double>(whole, INT32_MIN, INT32_MAX));
}
inline float reciprocal(float x) { return 1 / x; }

template <typename A, typename B>
using Common =
    std::enable_if_t<std::is_arithmetic_v<A> && std::is_arithmetic_v<B>, decltype(A() + B())>;

}  // namespace ulpwise::hip_on_host

// Macros, since the C library declares some of these names for itself.
#define __expf(x) ::ulpwise::hip_on_host::fast_exp(x)
#define __logf(x) ::ulpwise::hip_on_host::fast_log(x)
#define __log2f(x) ::log2f(x)
#define __sinf(x) ::sinf(x)
#define __cosf(x) ::cosf(x)
#define __sincosf(x, sine, cosine) ::sincosf(x, sine, cosine)
#define __powf(x, y) ::powf(x, y)
#define __builtin_amdgcn_exp2f(x) ::exp2f(x)
#define __builtin_amdgcn_logf(x) ::log2f(x)
#define __builtin_amdgcn_rcpf(x) ::ulpwise::hip_on_host::reciprocal(x)
#define __builtin_amdgcn_rsqf(x) ::rsqrtf(x)

// From 2.42 on, glibc has these two.
#if !defined(__GLIBC__) || __GLIBC__ * 100 + __GLIBC_MINOR__ < 242
inline float rsqrtf(float x) { return static_cast<float>(1 / sqrt(double{x})); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
#endif

inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline float __fdividef(float a, float b) { return a / b; }
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
inline float __frcp_rn(float x) { return 1 / x; }
inline float __fsqrt_rn(float x) { return sqrtf(x); }
inline float __frsqrt_rn(float x) { return rsqrtf(x); }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }

inline int __float2int_rn(float x) { return ulpwise::hip_on_host::saturated(rintf(x)); }
inline int __float2int_rz(float x) { return ulpwise::hip_on_host::saturated(truncf(x)); }
inline int __float2int_rd(float x) { return ulpwise::hip_on_host::saturated(floorf(x)); }
inline int __float2int_ru(float x) { return ulpwise::hip_on_host::saturated(ceilf(x)); }
inline float __int2float_rn(int x) { return static_cast<float>(x); }

inline int __float_as_int(float x) { return ulpwise::hip_on_host::bits_as<int>(x); }
inline unsigned __float_as_uint(float x) { return ulpwise::hip_on_host::bits_as<unsigned>(x); }
inline float __int_as_float(int x) { return ulpwise::hip_on_host::bits_as<float>(x); }
inline float __uint_as_float(unsigned x) { return ulpwise::hip_on_host::bits_as<float>(x); }
inline long long __double_as_longlong(double x) {
  return ulpwise::hip_on_host::bits_as<long long>(x);
}
inline double __longlong_as_double(long long x) { return ulpwise::hip_on_host::bits_as<double>(x); }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(unsigned x) { return __builtin_ffs(x); }
inline int __ffsll(unsigned long long x) { return __builtin_ffsll(x); }
inline int __clz(unsigned x) { return x == 0 ? 32 : __builtin_clz(x); }
inline int __clzll(unsigned long long x) { return x == 0 ? 64 : __builtin_clzll(x); }

template <typename T>
T __ldg(const T* address) {
  return *address;
}

// As fmin and fmax do, they pass over a NaN.
template <typename A, typename B, typename T = ulpwise::hip_on_host::Common<A, B>>
constexpr T min(A a, B b) {
  return a != a || T(b) < T(a) ? T(b) : T(a);
}
template <typename A, typename B, typename T = ulpwise::hip_on_host::Common<A, B>>
constexpr T max(A a, B b) {
  return a != a || T(b) > T(a) ? T(b) : T(a);
}
// These win over std::min and std::max, where both are in sight.
inline float min(float a, float b) { return fminf(a, b); }
inline float max(float a, float b) { return fmaxf(a, b); }
