#pragma once

#include "narrow.hpp"

using __hip_bfloat16 = ulpwise::hip_on_host::Narrow<7>;
using __hip_bfloat162 = ulpwise::hip_on_host::Pair<__hip_bfloat16>;

inline __hip_bfloat16 __float2bfloat16(float x) { return x; }
inline __hip_bfloat16 __float2bfloat16_rn(float x) { return x; }
inline float __bfloat162float(__hip_bfloat16 x) { return x; }
inline __hip_bfloat162 __float2bfloat162_rn(float x) { return {x, x}; }
inline __hip_bfloat162 __floats2bfloat162_rn(float x, float y) { return {x, y}; }
inline __hip_bfloat162 __float22bfloat162_rn(float2 pair) { return {pair.x, pair.y}; }
inline float2 __bfloat1622float2(__hip_bfloat162 pair) { return {pair.x, pair.y}; }
inline __hip_bfloat162 __halves2bfloat162(__hip_bfloat16 x, __hip_bfloat16 y) { return {x, y}; }
inline __hip_bfloat162 __bfloat162bfloat162(__hip_bfloat16 x) { return {x, x}; }
inline __hip_bfloat16 __low2bfloat16(__hip_bfloat162 pair) { return pair.x; }
inline __hip_bfloat16 __high2bfloat16(__hip_bfloat162 pair) { return pair.y; }
inline unsigned short __bfloat16_as_ushort(__hip_bfloat16 x) { return x.data; }
inline __hip_bfloat16 __ushort_as_bfloat16(unsigned short code) {
  return ulpwise::hip_on_host::bits_as<__hip_bfloat16>(code);
}
