// HIP's meanings, on `host`.
#include <gmock/gmock.h>
#include <hip/hip_bf16.h>
#include <hip/hip_bfloat16.h>
#include <hip/hip_fp16.h>

#include <bit>

#include "device/errors.hpp"

namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

template <typename Body>
__global__ void each_thread(int* out, Body body) {
  out[blockIdx.x * blockDim.x + threadIdx.x] = body(static_cast<int>(threadIdx.x));
}

template <typename Body>
std::vector<int> results(int workgroups, int threads, Body body) {
  std::vector<int> out(workgroups * threads);
  each_thread<<<workgroups, threads>>>(out.data(), body);
  hipDeviceSynchronize();
  return out;
}

__global__ void mark(int* out, const int* absent, int by = 1);
__global__ void mark(int* out, const int* absent, int by) {
  const auto flat = [](dim3 at, dim3 size) { return at.x + size.x * (at.y + size.y * at.z); };
  out += flat(blockIdx, gridDim) * 24 + flat(threadIdx, blockDim);
  if (absent == nullptr) *out += by;
}

TEST(HipOnHost, RunsEachThreadOnceInTheOrderOfItsStream) {
  std::vector<int> out(30 * 24);
  int* memory = nullptr;
  const size_t bytes = out.size() * sizeof(int);
  ASSERT_EQ(hipMalloc(&memory, bytes), hipSuccess);
  hipMemsetAsync(memory, 0, bytes);
  for (int i = 0; i < 2; ++i) mark<<<dim3(5, 3, 2), dim3(2, 3, 4)>>>(memory, NULL);
  mark<<<dim3(5, 3, 2), dim3(2, 3, 4), 0, 0>>>(memory, 0, 5);
  hipMemcpy(out.data(), memory, bytes, hipMemcpyDeviceToHost);
  EXPECT_THAT(out, Each(7));
  EXPECT_EQ(hipGetLastError(), hipSuccess);
  mark<<<1, 1025>>>(memory, nullptr);
  EXPECT_EQ(hipGetLastError(), hipErrorInvalidConfiguration);
  hipFree(memory);
  EXPECT_STREQ(R"x("<<<)x"
               "__shared__",
               "\"<<"
               "<__sha"
               "red__");
}

__constant__ int table[2];

TEST(HipOnHost, AKernelReadsWhatWasCopiedToASymbol) {
  const int seven = 7;
  EXPECT_EQ(hipMemcpyToSymbol(HIP_SYMBOL(table), &seven, 4, 4), hipSuccess);
  hipMemcpyToSymbol(HIP_SYMBOL(table), &seven, 4, 8);
  EXPECT_EQ(hipGetLastError(), hipErrorInvalidValue);
  EXPECT_THAT(results(1, 2, [](int i) { return table[i]; }), ElementsAre(0, 7));
}

__shared__ int outside_functions;

TEST(HipOnHost, EachWorkgroupHasItsOwnSharedMemoryWhichStartsAsPoison) {
  const auto body = [](int thread) {
    static __shared__ std::array<int, 1 << 1> pair, rows[2];
    __shared__ __align__(16) volatile union { int word; } joined;
    int* const places[] = {&pair[1], &rows[1][0], const_cast<int*>(&joined.word),
                           &outside_functions};
    int right = 0;
    if (thread < 4) right = std::exchange(*places[thread], blockIdx.x) == -1;
    __threadfence();  // Other workgroups run here.
    return __syncthreads_count(right) + (*places[thread % 4] == blockIdx.x);
  };
  EXPECT_THAT(results(20, 70, body), Each(5));
}

__device__ __noinline__ int misalignment(const void* address) {
  return static_cast<int>(reinterpret_cast<std::uintptr_t>(address) % 256);
}
__global__ __attribute__((amdgpu_flat_work_group_size(1, 64), amdgpu_waves_per_eu(2))) void
spelt_otherwise(int* out) {
  __shared__ alignas(256) char bytes[3];
  extern __shared__ alignas(256) char more[];
  out[hipBlockIdx_x * hipBlockDim_x + hipThreadIdx_x] =
      misalignment(bytes) + misalignment(more) + bytes[0] + more[0];
}

TEST(HipOnHost, TakesTheOtherUsualSpellings) {
  std::vector<int> out(6);
  spelt_otherwise<<<2, 3, 1>>>(out.data());
  hipDeviceSynchronize();
  EXPECT_THAT(out, Each(2 * static_cast<char>(0xff)));
  EXPECT_THAT((std::array{__float2int_rn(2.5F), __float2int_rz(-2.9F), __float2int_rd(-2.1F),
                          __float2int_ru(2.1F), __float2int_rn(1e20F), __float2int_rn(NAN)}),
              ElementsAre(2, -2, -3, 3, INT_MAX, 0));
}

TEST(HipOnHost, ShufflesStayInTheirPartOfTheWave) {
  EXPECT_THAT(results(1, 8, [](int i) { return __shfl(i, 5, 4); }),
              ElementsAre(1, 1, 1, 1, 5, 5, 5, 5));
  EXPECT_THAT(results(1, 8, [](int i) { return __shfl_up(i, 1, 4); }),
              ElementsAre(0, 0, 1, 2, 4, 4, 5, 6));
  EXPECT_THAT(results(1, 8, [](int i) { return __shfl_down(i * 1.0, 2, 4); }),
              ElementsAre(2, 3, 2, 3, 6, 7, 6, 7));
  EXPECT_THAT(results(1, 8, [](int i) { return __shfl_xor(__half(i), 4, 4); }),
              ElementsAre(0, 1, 2, 3, 0, 1, 2, 3));
}

TEST(HipOnHost, LanesThatAreElsewhereTakeNoPart) {
  const auto body = [](int i) {
    if (i == 0) return -1;
    int seen = 0;
    if (i < 4) seen = 100 * __shfl_down(i, 1) + __ballot(i != 2) + __all(i > 0) - __any(i > 3);
    return seen + 1000 * __syncthreads_and(i > 0);
  };
  EXPECT_THAT(results(1, 5, body), ElementsAre(-1, 1211, 1311, 1011, 1000));
  const auto masked = [](int i) {
    if (i < 2) i = __shfl_xor_sync(0b11, i, 1);
    return __shfl_xor_sync(~0ULL, i, 2);
  };
  EXPECT_THAT(results(1, 4, masked), ElementsAre(2, 3, 1, 0));
}

TEST(HipOnHost, SaysWhatItCannotRun) {
  const auto unmasked = [](int i) {
    if (i < 2) i = __shfl_xor(i, 1);
    return __shfl_xor(i, 2);
  };
  EXPECT_THAT([&] { results(1, 4, unmasked); },
              ThrowsMessage<ulpwise::DeviceFault>(HasSubstr("_sync forms")));
  const auto too_wide = [](int i) { return __syncthreads_or(i < 2 && __any_sync(0b111, 1)); };
  EXPECT_THAT([&] { results(1, 4, too_wide); },
              ThrowsMessage<ulpwise::DeviceFault>(HasSubstr("never come")));
}

TEST(HipOnHost, AtomicsLoseNothingAndMayBeSpunOn) {
  int lock = 0, locked_count = 0, most = 0, count = 0;
  std::vector<int> tickets = results(9, 40, [&](int i) {
    if (i == 0) {
      while (atomicCAS(&lock, 0, 1) != 0) continue;
      const int seen = locked_count;
      __threadfence();
      locked_count = seen + 1;
      atomicExch(&lock, 0);
    }
    atomicMax(&most, i);
    return atomicAdd(&count, 1);
  });
  EXPECT_THAT((std::array{locked_count, most, count}), ElementsAre(9, 39, 360));
  EXPECT_FALSE(std::ranges::is_sorted(tickets));
}

template <typename T>
void expect_nearest_even(int infinity_code) {
  const auto value = [](int code) -> double {
    return std::bit_cast<T>(static_cast<uint16_t>(code));
  };
  for (int code = 0; code < infinity_code; ++code) {
    const double low = value(code);
    const double middle =
        low + (code + 1 < infinity_code ? value(code + 1) - low : low - value(code - 1)) / 2;
    ASSERT_EQ(T(-low).data, code | 0x8000);
    ASSERT_EQ(T(nextafter(middle, 0)).data, code);
    ASSERT_EQ(T(middle).data, code + code % 2);
    ASSERT_EQ(T(nextafter(middle, INFINITY)).data, code + 1);
  }
  EXPECT_EQ(float{T(INFINITY)}, INFINITY);
  EXPECT_TRUE(isnan(float{T(NAN)}));
}

TEST(HipOnHost, SixteenBitTypesRoundToNearestEven) {
  expect_nearest_even<__half>(0x7c00);
  expect_nearest_even<__hip_bfloat16>(0x7f80);
  EXPECT_EQ(__half2float(__ushort_as_half(1)), 0x1p-24F);
  EXPECT_EQ(__half2float(__ushort_as_half(0x7bff)), 65504);
  EXPECT_EQ(hip_bfloat16(-3.0F).data, 0xc040);
  __half sum = 2048;
  sum += __half(1);
  EXPECT_EQ(__half2float(sum), 2048);
  EXPECT_EQ(sum + 1.0F, 2049);
  const __hip_bfloat162 pair = __floats2bfloat162_rn(3, 17);
  EXPECT_EQ(__high2float(__hmul2(pair, pair)), 288);
  EXPECT_EQ(__high2float(__hfma2(pair, pair, pair)), 306);
}

}  // namespace
