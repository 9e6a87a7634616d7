// Element types, and conversions between their codes and doubles.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace ulpwise {

enum class Type {
  fp64,
  fp32,
  tf32,  // NVIDIA's tf32 and AMD's xf32: stored as an fp32 whose low 13 bits are zero
  fp16,
  bf16,
  e4m3,  // OCP, often spelt e4m3fn
  e5m2,
  e4m3fnuz,
  e5m2fnuz,
  e2m3,  // fp6 and fp4 take one byte each in memory, in its low bits
  e3m2,
  e2m1,
  e8m0,
  boolean,
  int32,
  int64,
  uint8,
  int8,
  int4,  // Like fp4, these two take one byte each in memory, in its low bits
  uint4,
};

enum class Rounding { nearest_even, toward_zero };

struct Conversion {
  Rounding rounding = Rounding::nearest_even;
  // Overflow and infinities give the largest finite value, rather than infinity or NaN.
  bool saturate = false;
};

std::string_view name_of(Type type);
// Also takes the usual other spellings: float16, half, F8_E4M3, xf32... Throws BadInput.
Type type_named(std::string_view name);
std::size_t bytes_per_element(Type type);
bool is_floating(Type type);

double decode(Type type, std::uint64_t code);
// Rounds once. Integer types take whole numbers within their range, and throw BadInput otherwise.
std::uint64_t encode(Type type, double value, Conversion conversion = {});
double round_to(Type type, double value, Conversion conversion = {});

}  // namespace ulpwise
