#pragma once

// Marks a function that both the CPU's code and a device's programs call.
#if defined(__HIP__)
#include <hip/hip_runtime.h>
#endif
#if defined(__CUDACC__) || defined(__HIP__)
#define ULPWISE_SHARED __host__ __device__
#else
#define ULPWISE_SHARED
#endif
