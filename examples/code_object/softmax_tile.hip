// Stands in for an assembled kernel. It has the arguments of TensileLite's generated softmax:
// input, output, m and n. Each workgroup of 256 threads takes one row.
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif

__device__ float across_row(float value, bool take_max) {
  __shared__ float entries[256];
  __syncthreads();
  entries[threadIdx.x] = value;
  for (unsigned half = 128; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x >= half) continue;
    const float other = entries[threadIdx.x + half];
    entries[threadIdx.x] = value = take_max ? fmaxf(value, other) : value + other;
  }
  __syncthreads();
  return entries[0];
}

extern "C" __global__ void softmax_tile(const float* input, float* output, unsigned m, unsigned n) {
  const bool inside = blockIdx.x < m && threadIdx.x < n;
  const size_t index = size_t{blockIdx.x} * n + threadIdx.x;
  const float x = inside ? input[index] : -INFINITY;
  const float weight = expf(x - across_row(x, true));
  const float sum = across_row(weight, false);
  if (inside) output[index] = weight / sum;
}
