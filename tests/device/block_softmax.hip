// A softmax as it is often written, with a workgroup for each row. The key `mistake` plants one.
#include "../../examples/gpu_runtime.h"

namespace {

enum class Mistake {
  none,
  no_barrier_before_read,
  no_barrier_before_reuse,
  wave_of_32,
  too_little
};

template <typename Join>
__device__ float across_workgroup(float value, Join join, Mistake mistake) {
  extern __shared__ float of_wave[];
  const int lanes = mistake == Mistake::wave_of_32 ? 32 : warpSize;
  for (int step = lanes / 2; step > 0; step /= 2) value = join(value, __shfl_down(value, step));
  if (__lane_id() == 0) of_wave[threadIdx.x / warpSize] = value;
  if (mistake != Mistake::no_barrier_before_read) __syncthreads();
  value = of_wave[0];
  for (int wave = 1; wave < blockDim.x / warpSize; ++wave) value = join(value, of_wave[wave]);
  if (mistake != Mistake::no_barrier_before_reuse) __syncthreads();
  return value;
}

template <int threads>
__global__ __launch_bounds__(threads) void softmax(const float* x, float* y, int n,
                                                   Mistake mistake) {
  x += int64_t{blockIdx.x} * n;
  y += int64_t{blockIdx.x} * n;
  float most = -INFINITY, sum = 0;
  for (int j = threadIdx.x; j < n; j += threads) most = max(most, x[j]);
  most = across_workgroup(most, fmaxf, mistake);
  for (int j = threadIdx.x; j < n; j += threads) sum += __expf(x[j] - most);
  sum = across_workgroup(
      sum, [](float a, float b) { return a + b; }, mistake);
  for (int j = threadIdx.x; j < n; j += threads) y[j] = __expf(x[j] - most) / sum;
}

const char* launch(void* /*state*/, const UlpwiseCall* call, void* /*workspace*/, void* stream) {
  const DLTensor *x = ulpwise_tensor(call, "x"), *y = ulpwise_tensor(call, "y");
  const auto mistake = static_cast<Mistake>(atoi(ulpwise_key(call, "mistake")));
  const size_t bytes = (mistake == Mistake::too_little ? 1 : 8) * sizeof(float);
  hipLaunchKernelGGL(softmax<256>, dim3(x->shape[0]), dim3(256), bytes,
                     static_cast<hipStream_t>(stream), static_cast<const float*>(x->data),
                     static_cast<float*>(y->data), x->shape[1], mistake);
  return error_text(hipGetLastError());
}

const char* declines(void* /*state*/, const UlpwiseCall* call) {
  return unless_plain_softmax(call);
}

}  // namespace

const char* ulpwise_variants(void* /*state*/, const UlpwiseCall* /*call*/) {
  return "mistake:0 mistake:1 mistake:2 mistake:3 mistake:4";
}

const UlpwisePlugin* ulpwise_plugin() {
  static const UlpwisePlugin plugin{
      ULPWISE_PLUGIN_VERSION, "block-softmax", "softmax", GPU_TARGET, launch, declines};
  return &plugin;
}
