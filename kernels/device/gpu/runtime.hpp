// The HIP runtime. Under CUDA, the few calls in use are mapped to their twins.
#pragma once

#if defined(__HIP__)
#include <hip/hip_runtime.h>
#else
#include <cuda_runtime_api.h>

#define hipDeviceProp_t cudaDeviceProp
#define hipDeviceSynchronize cudaDeviceSynchronize
#define hipDriverGetVersion cudaDriverGetVersion
#define hipError_t cudaError_t
#define hipErrorIllegalAddress cudaErrorIllegalAddress
#define hipErrorInvalidDeviceFunction cudaErrorInvalidDeviceFunction
#define hipErrorInvalidImage cudaErrorInvalidKernelImage
#define hipErrorNoBinaryForGpu cudaErrorNoKernelImageForDevice
#define hipFree cudaFree
#define hipGetDevice cudaGetDevice
#define hipGetDeviceCount cudaGetDeviceCount
#define hipGetDeviceProperties cudaGetDeviceProperties
#define hipGetErrorString cudaGetErrorString
#define hipGetLastError cudaGetLastError
#define hipMalloc cudaMalloc
#define hipMemcpy cudaMemcpy
#define hipMemcpyDeviceToHost cudaMemcpyDeviceToHost
#define hipMemcpyHostToDevice cudaMemcpyHostToDevice
#define hipMemset cudaMemset
#define hipRuntimeGetVersion cudaRuntimeGetVersion
#define hipSetDevice cudaSetDevice
#define hipStream_t cudaStream_t
#define hipStreamCreate cudaStreamCreate
#define hipStreamDestroy cudaStreamDestroy
#define hipSuccess cudaSuccess
#endif

#include <stdexcept>
#include <string>

namespace ulpwise::device {

template <typename Error = std::runtime_error>
void require_success(hipError_t status, const std::string& action) {
  if (status != hipSuccess) throw Error("cannot " + action + ": " + hipGetErrorString(status));
}

// Call it just after a launch. Throws BadInput if the build has no code for the chip.
void require_launched();

}  // namespace ulpwise::device
