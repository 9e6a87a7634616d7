#include <ulpwise/type.hpp>

#include <algorithm>
#include <array>

#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

struct TypeEntry {
  std::string_view name;
  std::size_t bytes;
  std::string_view other_names;
};

// In the order of Type.
constexpr std::array<TypeEntry, 20> types{{
    {"fp64", 8, "f64 float64 double"},
    {"fp32", 4, "f32 float32 float"},
    {"tf32", 4, "xf32"},
    {"fp16", 2, "f16 float16 half"},
    {"bf16", 2, "bfloat16"},
    {"e4m3", 1, "e4m3fn f8_e4m3 fp8_e4m3 float8_e4m3fn"},
    {"e5m2", 1, "f8_e5m2 fp8_e5m2 float8_e5m2"},
    {"e4m3fnuz", 1, "f8_e4m3fnuz fp8_e4m3fnuz float8_e4m3fnuz"},
    {"e5m2fnuz", 1, "f8_e5m2fnuz fp8_e5m2fnuz float8_e5m2fnuz"},
    {"e2m3", 1, "f6_e2m3 fp6_e2m3 float6_e2m3fn"},
    {"e3m2", 1, "f6_e3m2 fp6_e3m2 float6_e3m2fn"},
    {"e2m1", 1, "f4 fp4 fp4_e2m1 float4_e2m1fn"},
    {"e8m0", 1, "f8_e8m0 float8_e8m0fnu"},
    {"bool", 1, "boolean"},
    {"int32", 4, "i32"},
    {"int64", 8, "i64"},
    {"uint8", 1, "u8"},
    {"int8", 1, "i8 s8"},
    {"int4", 1, "i4 s4"},
    {"uint4", 1, "u4"},
}};

}  // namespace

std::string_view name_of(Type type) { return types.at(static_cast<std::size_t>(type)).name; }

std::size_t bytes_per_element(Type type) { return types.at(static_cast<std::size_t>(type)).bytes; }

Type type_named(std::string_view name) {
  std::string wanted = normalised(name);
  if (constexpr std::string_view prefix = "torch."; wanted.starts_with(prefix)) {
    wanted.erase(0, prefix.size());
  }
  for (const TypeEntry& entry : types) {
    const auto others = split(entry.other_names, " ");
    if (std::find(others.begin(), others.end(), wanted) != others.end()) wanted = entry.name;
  }
  return static_cast<Type>(&entry_named(types, wanted, "type") - types.data());
}

}  // namespace ulpwise
