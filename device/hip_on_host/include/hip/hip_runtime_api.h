// The part of HIP's runtime that a kernel's launcher, or its test, calls.
#pragma once

#include <cstring>

#include "launch.hpp"

enum hipMemcpyKind {
  hipMemcpyHostToHost,
  hipMemcpyHostToDevice,
  hipMemcpyDeviceToHost,
  hipMemcpyDeviceToDevice,
  hipMemcpyDefault
};
enum hipDeviceAttribute_t { hipDeviceAttributeMultiprocessorCount, hipDeviceAttributeWarpSize };
enum hipFuncAttribute { hipFuncAttributeMaxDynamicSharedMemorySize };

struct hipDeviceProp_t {
  int multiProcessorCount;
  int warpSize;
  int maxThreadsPerBlock;
};

inline hipError_t hipPeekAtLastError() { return ulpwise::hip_on_host::last_error; }
inline hipError_t hipGetLastError() {
  return std::exchange(ulpwise::hip_on_host::last_error, hipSuccess);
}
inline const char* hipGetErrorString(hipError_t error) {
  switch (error) {
    case hipSuccess: return "no error";
    case hipErrorOutOfMemory: return "out of memory";
    case hipErrorInvalidConfiguration: return "invalid configuration argument";
    default: return "invalid argument";
  }
}

inline hipError_t hipDeviceSynchronize() {
  ulpwise::hip_on_host::device().synchronize();
  return hipSuccess;
}
inline hipError_t hipStreamSynchronize(hipStream_t) { return hipDeviceSynchronize(); }

// It starts as NaNs, so that a read before the first write shows.
template <typename T>
hipError_t hipMalloc(T** pointer, std::size_t bytes) {
  constexpr std::size_t alignment = 256;
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, bytes) != 0)
    return ulpwise::hip_on_host::fail(hipErrorOutOfMemory);
  *pointer = static_cast<T*>(std::memset(memory, 0xff, bytes));
  return hipSuccess;
}
inline hipError_t hipFree(void* pointer) {
  hipDeviceSynchronize();
  std::free(pointer);
  return hipSuccess;
}

inline hipError_t hipMemcpy(void* to, const void* from, std::size_t bytes, hipMemcpyKind) {
  hipDeviceSynchronize();
  if (bytes > 0) std::memcpy(to, from, bytes);
  return hipSuccess;
}
// As HIP does with pageable memory, it waits unless both ends are on the device.
inline hipError_t hipMemcpyAsync(void* to, const void* from, std::size_t bytes, hipMemcpyKind kind,
                                 hipStream_t stream = {}) {
  if (kind != hipMemcpyDeviceToDevice || bytes == 0) return hipMemcpy(to, from, bytes, kind);
  ulpwise::hip_on_host::hold([=] { std::memcpy(to, from, bytes); });
  ulpwise::hip_on_host::launch_held(1, 1, 0, stream);
  return hipSuccess;
}
inline hipError_t hipMemsetAsync(void* to, int byte, std::size_t bytes, hipStream_t stream = {}) {
  if (bytes == 0) return hipSuccess;
  ulpwise::hip_on_host::hold([=] { std::memset(to, byte, bytes); });
  ulpwise::hip_on_host::launch_held(1, 1, 0, stream);
  return hipSuccess;
}
inline hipError_t hipMemset(void* to, int byte, std::size_t bytes) {
  hipDeviceSynchronize();
  if (bytes > 0) std::memset(to, byte, bytes);
  return hipSuccess;
}

inline hipError_t hipGetDevice(int* index) {
  *index = 0;
  return hipSuccess;
}
inline hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int /*index*/) {
  *properties = {ulpwise::hip_on_host::device().compute_units(),
                 ulpwise::hip_on_host::wave_size_of_launches(), 1024};
  return hipSuccess;
}
inline hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int index) {
  hipDeviceProp_t all;
  hipGetDeviceProperties(&all, index);
  *value = attribute == hipDeviceAttributeWarpSize ? all.warpSize : all.multiProcessorCount;
  return hipSuccess;
}
// A launch may have the most without asking.
inline hipError_t hipFuncSetAttribute(const void*, hipFuncAttribute, int) { return hipSuccess; }
