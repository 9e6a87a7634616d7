// HIP, for the target `host`. ulpwise's docs/guides/hip-on-host.md lists what it has.
#pragma once

#define ULPWISE_HOST 1
#define __HIP__ 1
#define __HIPCC__ 1
#ifndef __HIP_PLATFORM_AMD__
#define __HIP_PLATFORM_AMD__ 1
#endif

#include "atomics.hpp"
#include "hip_runtime_api.h"
#include "hip_vector_types.h"
#include "launch.hpp"
#include "math.hpp"
#include "waves.hpp"

// __global__, __shared__ and <<<>>> are translated after preprocessing.
#define __global__ __global__
#define __shared__ __shared__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// Hints to the GPU's compiler, each of which leaves an empty attribute.
#define amdgpu_flat_work_group_size(...)
#define amdgpu_waves_per_eu(...)

#define hipThreadIdx_x threadIdx.x
#define hipThreadIdx_y threadIdx.y
#define hipThreadIdx_z threadIdx.z
#define hipBlockIdx_x blockIdx.x
#define hipBlockIdx_y blockIdx.y
#define hipBlockIdx_z blockIdx.z
#define hipBlockDim_x blockDim.x
#define hipBlockDim_y blockDim.y
#define hipBlockDim_z blockDim.z
#define hipGridDim_x gridDim.x
#define hipGridDim_y gridDim.y
#define hipGridDim_z gridDim.z

// clang-format off
#define hipLaunchKernelGGL(kernel, grid, block, bytes, stream, ...) \
  (kernel)<<<(grid), (block), (bytes), (stream)>>>(__VA_ARGS__)
// clang-format on
#define HIP_KERNEL_NAME(...) __VA_ARGS__
#define HIP_DYNAMIC_SHARED(type, name) extern __shared__ type name[];

// Tells ulpwise that a plug-in runs on `host`, whatever target it names.
extern "C" {
[[gnu::weak, gnu::visibility("default")]] int ulpwise_hip_on_host =
    ulpwise::hip_on_host::interface_version;
}
