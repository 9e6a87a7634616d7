// One 16 x 16 x 16 product on tensor cores, MFMA or WMMA, with operands as in lane_layout.hpp.
#pragma once

#include "device/lane_layout.hpp"
#include "device/numbers.hpp"

namespace ulpwise::device {

constexpr LaneLayout lane_layout() {
#if defined(ULPWISE_RDNA3)
  return LaneLayout::wmma_gfx11;
#elif defined(ULPWISE_RDNA4)
  return LaneLayout::wmma_gfx12;
#else
  return wave_size() == 64 ? LaneLayout::mfma : LaneLayout::mma;
#endif
}

template <typename Visit>
ULPWISE_DEVICE void with_lane_layout(Visit visit) {
  visit(LayoutConstant<lane_layout()>{});
}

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
    if constexpr (std::is_same_v<T, Fp16>) {
      ULPWISE_MMA("f16");
    } else {
      ULPWISE_MMA("bf16");
    }
  }
}

#undef ULPWISE_MMA

#elif defined(ULPWISE_CDNA) || defined(ULPWISE_RDNA3) || defined(ULPWISE_RDNA4)

#if defined(ULPWISE_CDNA)
#define ULPWISE_FP16(a, b, c) __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, c, 0, 0, 0)
#define ULPWISE_BF16(a, b, c) __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(a, b, c, 0, 0, 0)
#elif defined(ULPWISE_RDNA3)
#define ULPWISE_FP16 __builtin_amdgcn_wmma_f32_16x16x16_f16_w32
#define ULPWISE_BF16 __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32
#else
#define ULPWISE_FP16 __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12
#define ULPWISE_BF16 __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12
#endif

template <typename T>
constexpr bool has_matrix_instruction = sizeof(T) == 2;

template <typename T, int slots>
ULPWISE_DEVICE void matrix_instruction(Fragment<float>& tile, Fragment<T, slots> a,
                                       Fragment<T, slots> b) {
  using Floats = float __attribute__((ext_vector_type(slots_per_lane(wave_size()))));
  using Halves = _Float16 __attribute__((ext_vector_type(slots)));
  using Shorts = short __attribute__((ext_vector_type(slots)));
  Floats d;
  __builtin_memcpy(&d, tile.slot, sizeof d);
  if constexpr (std::is_same_v<T, Fp16>) {
    d = ULPWISE_FP16(same_bits<Halves>(a), same_bits<Halves>(b), d);
  } else {
    d = ULPWISE_BF16(same_bits<Shorts>(a), same_bits<Shorts>(b), d);
  }
  __builtin_memcpy(tile.slot, &d, sizeof d);
}

#undef ULPWISE_FP16
#undef ULPWISE_BF16

#else

template <typename T>
constexpr bool has_matrix_instruction = false;

#endif

}  // namespace ulpwise::device
