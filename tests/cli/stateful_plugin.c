/* A softmax for `host` whose arithmetic may stand in a library of its own. With STALE_WIDTH, it
 * keeps the width of the first call that had as many rows. */
#include <math.h>
#include <ulpwise/plugin.h>

#ifndef FACTOR
#define FACTOR 1
#endif

void softmax_row(const float* x, float* y, int64_t summed, int64_t n);

#ifndef WITHOUT_ARITHMETIC
void softmax_row(const float* x, float* y, int64_t summed, int64_t n) {
  double sum = 0;
  for (int64_t j = 0; j < summed; ++j) sum += exp(x[j]);
  for (int64_t j = 0; j < n; ++j) y[j] = (float)(FACTOR * exp(x[j]) / sum);
}
#endif

#ifndef WITHOUT_ENTRY
static const char* launch(void* state, const UlpwiseCall* call, void* workspace, void* stream) {
  const DLTensor* x = ulpwise_tensor(call, "x");
  float* y = ulpwise_tensor(call, "y")->data;
  const int64_t rows = x->shape[0], n = x->shape[1];
  int64_t summed = n;
#ifdef STALE_WIDTH
  static int64_t width_by_rows[64];
  if (width_by_rows[rows] == 0) width_by_rows[rows] = n;
  summed = width_by_rows[rows];
#endif
  for (int64_t i = 0; i < rows; ++i) softmax_row((float*)x->data + i * n, y + i * n, summed, n);
  return NULL;
}

const UlpwisePlugin* ulpwise_plugin(void) {
  static const UlpwisePlugin plugin = {ULPWISE_PLUGIN_VERSION, "mine", "softmax", "host", launch};
  return &plugin;
}
#endif
