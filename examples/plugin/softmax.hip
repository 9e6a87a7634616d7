// A whole plug-in. Try it with: ulpwise run standard --plugin ./libmy_softmax.so
#include "../gpu_runtime.h"

namespace {

// One thread for each row.
__global__ void softmax(const float* x, float* y, int64_t rows, int64_t n) {
  const int64_t row = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  x += row * n;
  y += row * n;
  float max = x[0], sum = 0;
  for (int64_t j = 1; j < n; ++j) max = fmaxf(max, x[j]);
  for (int64_t j = 0; j < n; ++j) sum += expf(x[j] - max);
  for (int64_t j = 0; j < n; ++j) y[j] = expf(x[j] - max) / sum;
}

const char* launch(void* /*state*/, const UlpwiseCall* call, void* /*workspace*/, void* stream) {
  const DLTensor *x = ulpwise_tensor(call, "x"), *y = ulpwise_tensor(call, "y");
  softmax<<<(x->shape[0] + 63) / 64, 64, 0, static_cast<hipStream_t>(stream)>>>(
      static_cast<const float*>(x->data), static_cast<float*>(y->data), x->shape[0], x->shape[1]);
  return error_text(hipGetLastError());
}

const char* declines(void* /*state*/, const UlpwiseCall* call) {
  return unless_plain_softmax(call);
}

}  // namespace

const UlpwisePlugin* ulpwise_plugin() {
  static const UlpwisePlugin plugin{
      ULPWISE_PLUGIN_VERSION, "my-softmax", "softmax", GPU_TARGET, launch, declines};
  return &plugin;
}
