// A plug-in for an operation of its own, with three variants.
#include <cstdlib>

#include "../gpu_runtime.h"

namespace {

constexpr int most_threads = 256;

__device__ float widened(float x) { return x; }
__device__ float widened(uint16_t bf16) { return __uint_as_float(uint32_t{bf16} << 16); }

// To nearest even, and saturating.
__device__ uint8_t to_e4m3(float y) {
  if (y != y) return 0x7f;
  const float size = fminf(fabsf(y), 448);
  const int exponent = size < 0x1p-6F ? -6 : static_cast<int>(__float_as_uint(size) >> 23) - 127;
  // A significand that rounds up to 16 carries into the exponent.
  const int code = (exponent + 6) * 8 + static_cast<int>(rintf(ldexpf(size, 3 - exponent)));
  return code | (y < 0 ? 0x80 : 0);
}

// One workgroup for each row.
template <typename T>
__global__ void rms_norm(const T* x, int64_t x_stride, const T* weight, const float* scale,
                         uint8_t* y, int64_t y_stride, int64_t n, float eps) {
  __shared__ float sums[most_threads];
  x += blockIdx.x * x_stride;
  y += blockIdx.x * y_stride;
  float sum = 0;
  for (int64_t j = threadIdx.x; j < n; j += blockDim.x) sum += widened(x[j]) * widened(x[j]);
  sums[threadIdx.x] = sum;
  for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
  }
  __syncthreads();
  const float rstd = rsqrtf(sums[0] / static_cast<float>(n) + eps);
  for (int64_t j = threadIdx.x; j < n; j += blockDim.x)
    y[j] = to_e4m3(widened(x[j]) * rstd * widened(weight[j]) / *scale);
}

int threads_of(const UlpwiseCall* call) {
  const char* chosen = ulpwise_key(call, "threads");
  return *chosen == 0 ? 64 : std::atoi(chosen);
}

template <typename T>
const char* launch_in(const UlpwiseCall* call, hipStream_t stream) {
  const DLTensor *x = ulpwise_tensor(call, "x"), *y = ulpwise_tensor(call, "y");
  rms_norm<T><<<x->shape[0], threads_of(call), 0, stream>>>(
      static_cast<const T*>(x->data), x->strides[0],
      static_cast<const T*>(ulpwise_tensor(call, "weight")->data),
      static_cast<const float*>(ulpwise_tensor(call, "scale")->data),
      static_cast<uint8_t*>(y->data), y->strides[0], x->shape[1],
      std::strtof(ulpwise_key(call, "eps"), nullptr));
  return error_text(hipGetLastError());
}

const char* launch(void* /*state*/, const UlpwiseCall* call, void* /*workspace*/, void* stream) {
  const bool is_bf16 = ulpwise_tensor(call, "x")->dtype.code == kDLBfloat;
  return (is_bf16 ? launch_in<uint16_t> : launch_in<float>)(call, static_cast<hipStream_t>(stream));
}

const char* declines(void* /*state*/, const UlpwiseCall* call) {
  for (size_t i = 0; i < call->key_count; ++i) {
    if (strcmp(call->key_names[i], "eps") != 0 && strcmp(call->key_names[i], "threads") != 0)
      return "it takes the keys eps and threads";
  }
  const int threads = threads_of(call);
  if (threads < 1 || threads > most_threads || (threads & (threads - 1)) != 0)
    return "threads is a power of two, up to 256";
  const DLDataType type = ulpwise_tensor(call, "x")->dtype;
  if (type.code != kDLBfloat && type.bits != 32) return "it takes bf16 and fp32";
  constexpr int e4m3 = 10;  // DLPack 1.1's code.
  if (ulpwise_tensor(call, "weight")->dtype.code != type.code ||
      ulpwise_tensor(call, "y")->dtype.code != e4m3)
    return "it takes a weight of x's type, and writes e4m3";
  for (size_t i = 0; i < call->tensor_count; ++i) {
    const DLTensor& tensor = call->tensors[i];
    if (tensor.ndim > 0 && tensor.strides[tensor.ndim - 1] != 1) return "it takes dense rows";
  }
  return nullptr;
}

}  // namespace

const char* ulpwise_variants(void* /*state*/, const UlpwiseCall* /*call*/) {
  return "threads:32 threads:128 threads:256";
}

const UlpwisePlugin* ulpwise_plugin() {
  static const UlpwisePlugin plugin{
      ULPWISE_PLUGIN_VERSION, "my-rms-norm", "rms-norm-fp8", GPU_TARGET, launch, declines};
  return &plugin;
}
