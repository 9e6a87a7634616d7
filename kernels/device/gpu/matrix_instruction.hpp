// One 16 x 16 x 16 product on tensor cores or on MFMA, with operands as in lane_layout.hpp.
#pragma once

#include "kernels/device/lane_layout.hpp"
#include "kernels/device/numbers.hpp"

namespace ulpwise::device {

#if defined(__CUDA_ARCH__)

template <typename T>
constexpr bool has_matrix_instruction = sizeof(T) == 2;

#define ULPWISE_MMA(type)                                                             \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                       \
               : "r"(a_words.pair[0]), "r"(a_words.pair[1]), "r"(a_words.pair[2]),    \
                 "r"(a_words.pair[3]), "r"(b_words.pair[2 * half]),                   \
                 "r"(b_words.pair[2 * half + 1]))

template <typename T>
ULPWISE_DEVICE void matrix_instruction(Fragment<float>& tile, Fragment<T> a, Fragment<T> b) {
  struct Words {
    unsigned pair[4];
  };
  const auto a_words = same_bits<Words>(a);
  const auto b_words = same_bits<Words>(b);
  ULPWISE_UNROLL
  for (int half = 0; half < 2; ++half) {
    float* d = tile.slot + 4 * half;
    if constexpr (type_of<T> == Type::fp16) {
      ULPWISE_MMA("f16");
    } else {
      ULPWISE_MMA("bf16");
    }
  }
}

#undef ULPWISE_MMA

#elif defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)

template <typename T>
constexpr bool has_matrix_instruction = sizeof(T) == 2;

template <typename Vector, typename T>
ULPWISE_DEVICE Vector first_slots(const Fragment<T>& fragment) {
  Vector vector;
  __builtin_memcpy(&vector, fragment.slot, sizeof vector);
  return vector;
}

template <typename T>
ULPWISE_DEVICE void matrix_instruction(Fragment<float>& tile, Fragment<T> a, Fragment<T> b) {
  using Floats = float __attribute__((ext_vector_type(4)));
  using Halves = _Float16 __attribute__((ext_vector_type(4)));
  using Shorts = short __attribute__((ext_vector_type(4)));
  auto d = first_slots<Floats>(tile);
  if constexpr (type_of<T> == Type::fp16) {
    d = __builtin_amdgcn_mfma_f32_16x16x16f16(first_slots<Halves>(a), first_slots<Halves>(b), d, 0,
                                              0, 0);
  } else {
    d = __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(first_slots<Shorts>(a), first_slots<Shorts>(b), d,
                                                  0, 0, 0);
  }
  __builtin_memcpy(tile.slot, &d, sizeof d);
}

#else

template <typename T>
constexpr bool has_matrix_instruction = false;

#endif

}  // namespace ulpwise::device
