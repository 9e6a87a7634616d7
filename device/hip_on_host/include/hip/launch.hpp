// Launches and shared memory: what translated source calls, and the built-in variables.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <utility>
#include <vector>

#include "device.hpp"
#include "hip_vector_types.h"

enum hipError_t {
  hipSuccess = 0,
  hipErrorInvalidValue = 1,
  hipErrorOutOfMemory = 2,
  hipErrorInvalidConfiguration = 9
};
using hipStream_t = struct ihipStream_t*;

namespace ulpwise::hip_on_host {

// What a GPU keeps in registers.
struct Registers {
  dim3 thread, workgroup, workgroup_size, grid_size;
  int lane = 0;
  int wave_size = 0;
  Device* device = nullptr;
};

inline Registers registers;
inline hipError_t last_error = hipSuccess;
inline std::function<void()> held_kernel;
inline std::vector<Bytes> shared_outside_functions;
alignas(1024) inline unsigned char dynamic_shared[most_dynamic_shared_bytes + watched_bytes];

inline Device& device() {
  if (ulpwise_host_device != nullptr) return *ulpwise_host_device();
  std::fputs("HIP that was built for host runs only in ulpwise, or a program built so\n", stderr);
  std::abort();
}

inline int wave_size_of_launches() {
#ifdef ULPWISE_WAVE_SIZE
  return ULPWISE_WAVE_SIZE;
#else
  return device().wave_size();
#endif
}

inline hipError_t fail(hipError_t error) { return last_error = error; }

struct Shared {
  template <typename T>
  explicit Shared(T& variable) {
    const Bytes bytes{const_cast<void*>(static_cast<volatile void*>(&variable)), sizeof variable};
    if (registers.device == nullptr) {
      shared_outside_functions.push_back(bytes);
    } else {
      registers.device->share(bytes);
    }
  }
};

struct DynamicShared {
  template <typename T>
  operator T&() const {
    return *reinterpret_cast<T*>(dynamic_shared);
  }
};

// Each thread gets its own copy of the arguments.
template <typename Body>
void hold(const Body& body) {
  held_kernel = [body] {
    Body own = body;
    own();
  };
}

struct HeldLaunch {
  std::function<void()> kernel;
  Registers registers;

  static dim3 place_in(dim3 size, std::int64_t index) {
    return dim3(index % size.x, index / size.x % size.y, index / size.x / size.y);
  }
  static void enter(void* self, std::int64_t workgroup, int thread) {
    Registers& now = hip_on_host::registers = static_cast<HeldLaunch*>(self)->registers;
    now.workgroup = place_in(now.grid_size, workgroup);
    now.thread = place_in(now.workgroup_size, thread);
    now.lane = thread % now.wave_size;
  }
  static void run(void* self) {
    for (const Bytes& variable : shared_outside_functions)
      hip_on_host::registers.device->share(variable);
    static_cast<HeldLaunch*>(self)->kernel();
    hip_on_host::registers.device = nullptr;
  }
  static void destroy(void* self) { delete static_cast<HeldLaunch*>(self); }
};

inline void launch_held(dim3 grid, dim3 block, std::size_t bytes = 0, hipStream_t stream = {}) {
  std::function<void()> kernel = std::exchange(held_kernel, nullptr);
  const auto count = [](dim3 size) { return 1.0 * size.x * size.y * size.z; };
  if (!kernel || count(block) == 0 || count(block) > 1024 || count(grid) == 0 ||
      count(grid) > 0x1p52) {
    fail(hipErrorInvalidConfiguration);
  } else if (bytes > most_dynamic_shared_bytes) {
    fail(hipErrorInvalidValue);
  } else {
    const int wave_size = wave_size_of_launches();
    device().enqueue(
        {HeldLaunch::enter, HeldLaunch::run, HeldLaunch::destroy,
         new HeldLaunch{std::move(kernel), {{}, {}, block, grid, 0, wave_size, &device()}},
         static_cast<std::int64_t>(count(grid)), static_cast<int>(count(block)), wave_size,
         Bytes{dynamic_shared, bytes}},
        stream);
  }
}

}  // namespace ulpwise::hip_on_host

static constexpr const dim3& threadIdx = ulpwise::hip_on_host::registers.thread;
static constexpr const dim3& blockIdx = ulpwise::hip_on_host::registers.workgroup;
static constexpr const dim3& blockDim = ulpwise::hip_on_host::registers.workgroup_size;
static constexpr const dim3& gridDim = ulpwise::hip_on_host::registers.grid_size;
#ifdef ULPWISE_WAVE_SIZE
#define __AMDGCN_WAVEFRONT_SIZE ULPWISE_WAVE_SIZE
#define __AMDGCN_WAVEFRONT_SIZE__ ULPWISE_WAVE_SIZE
static constexpr int warpSize = ULPWISE_WAVE_SIZE;
#else
static constexpr const int& warpSize = ulpwise::hip_on_host::registers.wave_size;
#endif
