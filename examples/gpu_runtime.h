// Lets the HIP examples build under nvcc too, and holds the check of a call that they share.
#pragma once

#include <ulpwise/plugin.h>

#ifdef __HIP__
#include <hip/hip_runtime.h>
#define GPU_TARGET "hip"
#else
#include <cuda_runtime.h>
#define GPU_TARGET "cuda"
#define hipError_t cudaError_t
#define hipGetErrorString cudaGetErrorString
#define hipGetLastError cudaGetLastError
#define hipStream_t cudaStream_t
#define hipSuccess cudaSuccess
#endif

inline const char* error_text(hipError_t status) {
  return status == hipSuccess ? nullptr : hipGetErrorString(status);
}

// Why the call is not a plain softmax over the rows of a packed fp32 matrix; null if it is one.
inline const char* unless_plain_softmax(const UlpwiseCall* call) {
  for (size_t i = 0; i < call->tensor_count; ++i) {
    const DLTensor& tensor = call->tensors[i];
    if (tensor.dtype.code != kDLFloat || tensor.dtype.bits != 32) return "it takes fp32";
    if (tensor.ndim != 2 || tensor.strides[1] != 1 || tensor.strides[0] != tensor.shape[1])
      return "it takes a packed matrix";
    if (tensor.shape[0] == 0 || tensor.shape[1] == 0) return "it takes no empty matrix";
  }
  const auto is = [&](const char* key, const char* value) {
    return strcmp(ulpwise_key(call, key), value) == 0;
  };
  return is("axis", "-1") && is("log", "false") && is("alpha", "1") && is("beta", "0")
             ? nullptr
             : "it is a plain softmax over the last axis";
}
