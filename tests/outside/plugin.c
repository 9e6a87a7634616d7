/* A plug-in in plain C for `host`. Each macro makes it go wrong in one way. */
#include <math.h>
#include <stdlib.h>
#include <ulpwise/plugin.h>

#ifndef VERSION
#define VERSION ULPWISE_PLUGIN_VERSION
#endif
#ifndef OVERRUN
#define OVERRUN 0
#endif
#ifndef TARGET
#define TARGET "host"
#endif

static const char* launch(void* state, const UlpwiseCall* call, void* workspace, void* stream) {
  const DLTensor* input = ulpwise_tensor(call, "x");
  const float* x = input->data;
  float* y = ulpwise_tensor(call, "y")->data;
  const int64_t n = input->shape[1];
  const int on_host = strcmp(TARGET, "host") == 0;
  if (state == NULL || *(int*)workspace != 0 || (stream == NULL) != on_host) return "bad state";
  const char* way = ulpwise_key(call, "way");
  if (strcmp(way, "aborts") == 0) abort();
  for (int64_t row = 0; row < input->shape[0]; ++row, x += n, y += n) {
    float max = -INFINITY, sum = 0;
    for (int64_t j = 0; j < n; ++j) max = fmaxf(max, x[j]);
    for (int64_t j = 0; j < n; ++j) sum += expf(x[j] - max);
    if (strcmp(way, "off") == 0 && n > 8) sum *= 1.01F;
    if (strcmp(way, "dirty") == 0) *(int*)workspace = 1;
    for (int64_t j = 0; j < n; ++j) y[j + OVERRUN] = expf(x[j] - max) / sum;
  }
  return NULL;
}

static const char* declines(void* state, const UlpwiseCall* call) {
  const DLTensor* x = ulpwise_tensor(call, "x");
  return x->dtype.bits == 32 && x->ndim == 2 && strcmp(ulpwise_key(call, "log"), "false") == 0
             ? NULL
             : "not plain fp32";
}

static const char* contract(void* state, const UlpwiseCall* call, int* deterministic) {
  return "flush-subnormals";
}

static size_t workspace(void* state, const UlpwiseCall* call, size_t* zeroed) {
  return *zeroed = sizeof(int);
}

static void* create(void) { return malloc(1); }

#ifdef VARIANTS
const char* ulpwise_variants(void* state, const UlpwiseCall* call) { return VARIANTS; }
#endif

const UlpwisePlugin* ulpwise_plugin(void) {
  static const UlpwisePlugin plugin = {VERSION,  "plain-c", "softmax", TARGET, launch,
                                       declines, contract,  workspace, create, free};
  return &plugin;
}
