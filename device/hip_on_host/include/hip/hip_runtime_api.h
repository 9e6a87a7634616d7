// The part of HIP's runtime that a kernel's launcher, or its test, calls.
#pragma once

#include <chrono>
#include <cstring>

#include "launch.hpp"

#define hipStreamDefault 0
#define HIP_SYMBOL(name) name

using hipEvent_t = std::chrono::steady_clock::time_point*;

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

template <typename T>
hipError_t hipHostMalloc(T** pointer, std::size_t bytes, unsigned /*flags*/ = 0) {
  return hipMalloc(pointer, bytes);
}
inline hipError_t hipHostFree(void* pointer) { return hipFree(pointer); }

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
template <typename T>
hipError_t hipMemcpyToSymbol(T& symbol, const void* from, std::size_t bytes, std::size_t offset = 0,
                             hipMemcpyKind kind = hipMemcpyHostToDevice) {
  if (offset + bytes > sizeof symbol) return ulpwise::hip_on_host::fail(hipErrorInvalidValue);
  return hipMemcpy(reinterpret_cast<char*>(&symbol) + offset, from, bytes, kind);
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

// Recording one waits for all that is queued, and the times are the CPU's.
inline hipError_t hipEventCreate(hipEvent_t* event) {
  *event = new std::chrono::steady_clock::time_point;
  return hipSuccess;
}
inline hipError_t hipEventDestroy(hipEvent_t event) {
  delete event;
  return hipSuccess;
}
inline hipError_t hipEventRecord(hipEvent_t event, hipStream_t = {}) {
  hipDeviceSynchronize();
  *event = std::chrono::steady_clock::now();
  return hipSuccess;
}
inline hipError_t hipEventSynchronize(hipEvent_t) { return hipSuccess; }
inline hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t start, hipEvent_t stop) {
  *milliseconds = std::chrono::duration<float, std::milli>(*stop - *start).count();
  return hipSuccess;
}

inline hipError_t hipGetDevice(int* index) {
  *index = 0;
  return hipSuccess;
}
inline hipError_t hipGetDeviceCount(int* count) {
  *count = 1;
  return hipSuccess;
}
inline hipError_t hipSetDevice(int index) {
  return index == 0 ? hipSuccess : ulpwise::hip_on_host::fail(hipErrorInvalidValue);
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
