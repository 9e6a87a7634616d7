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
#define hipErrorOutOfMemory cudaErrorMemoryAllocation
#define hipFree cudaFree
#define hipFreeAsync cudaFreeAsync
#define hipGetDevice cudaGetDevice
#define hipGetDeviceCount cudaGetDeviceCount
#define hipGetDeviceProperties cudaGetDeviceProperties
#define hipGetErrorString cudaGetErrorString
#define hipGetLastError cudaGetLastError
#define hipHostFree cudaFreeHost
#define hipHostMalloc cudaHostAlloc
#define hipMalloc cudaMalloc
#define hipMallocFromPoolAsync cudaMallocFromPoolAsync
#define hipMemAllocationTypePinned cudaMemAllocationTypePinned
#define hipMemcpy cudaMemcpy
#define hipMemcpyAsync cudaMemcpyAsync
#define hipMemcpyDeviceToHost cudaMemcpyDeviceToHost
#define hipMemcpyHostToDevice cudaMemcpyHostToDevice
#define hipMemGetInfo cudaMemGetInfo
#define hipMemLocationTypeDevice cudaMemLocationTypeDevice
#define hipMemPool_t cudaMemPool_t
#define hipMemPoolAttrReleaseThreshold cudaMemPoolAttrReleaseThreshold
#define hipMemPoolAttrReservedMemCurrent cudaMemPoolAttrReservedMemCurrent
#define hipMemPoolAttrUsedMemCurrent cudaMemPoolAttrUsedMemCurrent
#define hipMemPoolCreate cudaMemPoolCreate
#define hipMemPoolDestroy cudaMemPoolDestroy
#define hipMemPoolGetAttribute cudaMemPoolGetAttribute
#define hipMemPoolProps cudaMemPoolProps
#define hipMemPoolSetAttribute cudaMemPoolSetAttribute
#define hipMemset cudaMemset
#define hipMemsetAsync cudaMemsetAsync
#define hipRuntimeGetVersion cudaRuntimeGetVersion
#define hipSetDevice cudaSetDevice
#define hipStream_t cudaStream_t
#define hipStreamCreate cudaStreamCreate
#define hipStreamCreateWithFlags cudaStreamCreateWithFlags
#define hipStreamDestroy cudaStreamDestroy
#define hipStreamNonBlocking cudaStreamNonBlocking
#define hipStreamSynchronize cudaStreamSynchronize
#define hipSuccess cudaSuccess
#endif

#include <stdexcept>
#include <string>

#include "device/errors.hpp"

namespace ulpwise::device {

template <typename Error = std::runtime_error>
void require_success(hipError_t status, const std::string& action) {
  if (status != hipSuccess) throw Error("cannot " + action + ": " + hipGetErrorString(status));
}

#if defined(__HIP__)
constexpr const char* target_name = "hip";
constexpr const char* list_of_chips = "CMAKE_HIP_ARCHITECTURES";
// Without its features, as in gfx90a:xnack-.
inline std::string arch_of(const hipDeviceProp_t& properties) {
  const std::string name = properties.gcnArchName;
  return name.substr(0, name.find(':'));
}
#else
constexpr const char* target_name = "cuda";
constexpr const char* list_of_chips = "CMAKE_CUDA_ARCHITECTURES";
inline std::string arch_of(const hipDeviceProp_t& properties) {
  return "sm_" + std::to_string(properties.major * 10 + properties.minor);
}
#endif

// Call it just after a launch. Throws std::invalid_argument if the build has no code for the chip.
inline void require_launched() {
  const hipError_t status = hipGetLastError();
  if (status == hipSuccess) return;
  int index = 0;
  hipDeviceProp_t properties{};
  if ((status == hipErrorNoBinaryForGpu || status == hipErrorInvalidDeviceFunction ||
       status == hipErrorInvalidImage) &&
      hipGetDevice(&index) == hipSuccess &&
      hipGetDeviceProperties(&properties, index) == hipSuccess) {
    throw std::invalid_argument("this build has no code for " + arch_of(properties) + " (" +
                                hipGetErrorString(status) + "); add the chip to " + list_of_chips);
  }
  if (status == hipErrorOutOfMemory) require_success<NoMemory>(status, "launch the kernel");
  require_success(status, "launch the kernel");
}

}  // namespace ulpwise::device
