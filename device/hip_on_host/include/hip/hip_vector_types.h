// dim3, and float4 and the like, which have members and no arithmetic.
#pragma once

#include <cstdint>

struct dim3 {
  std::uint32_t x, y, z;
  constexpr dim3(std::uint32_t along_x = 1, std::uint32_t along_y = 1, std::uint32_t along_z = 1)
      : x(along_x), y(along_y), z(along_z) {}
};

#define ULPWISE_VECTORS(name, T)                                        \
  struct alignas(2 * sizeof(T)) name##2 {                               \
    T x, y;                                                             \
  };                                                                    \
  struct name##3 {                                                      \
    T x, y, z;                                                          \
  };                                                                    \
  struct alignas(4 * sizeof(T)) name##4 {                               \
    T x, y, z, w;                                                       \
  };                                                                    \
  constexpr name##2 make_##name##2(T x, T y) { return {x, y}; }         \
  constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
  constexpr name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
ULPWISE_VECTORS(char, char)
ULPWISE_VECTORS(uchar, unsigned char)
ULPWISE_VECTORS(short, short)
ULPWISE_VECTORS(ushort, unsigned short)
ULPWISE_VECTORS(int, int)
ULPWISE_VECTORS(uint, unsigned)
ULPWISE_VECTORS(longlong, long long)
ULPWISE_VECTORS(ulonglong, unsigned long long)
ULPWISE_VECTORS(float, float)
ULPWISE_VECTORS(double, double)
#undef ULPWISE_VECTORS
