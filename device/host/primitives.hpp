// The device layer on `host`. device.hpp describes it, and scheduler.hpp how it is run.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>

#include "device/lane_layout.hpp"

#define ULPWISE_DEVICE inline
#define ULPWISE_UNROLL
#define ULPWISE_ROLLED
#define ULPWISE_OUT_OF_LINE [[gnu::noinline]] inline

namespace ulpwise::device {
namespace host {

class Scheduler;

enum class Fp8 { none, ocp, fnuz };
enum class DeviceDefect { none, flush_subnormals, truncating_conversion, poor_exp2, swapped_lanes };

struct Grid {
  std::function<void(void* shared)> body;
  std::size_t shared_bytes = 0;
  std::int64_t workgroups = 0;
  int threads = 0;
};

// The running fiber's built-in variables, which a GPU keeps in registers.
struct Running {
  Scheduler* scheduler = nullptr;
  int thread_index = 0;
  int thread_count = 0;
  int wave_size = 0;
  std::int64_t workgroup_index = 0;
  std::int64_t workgroup_count = 0;
  Fp8 fp8 = Fp8::none;
  DeviceDefect defect = DeviceDefect::none;
  LaneLayout layout = LaneLayout::mma;
};

[[gnu::tls_model("initial-exec")]] inline constinit thread_local Running running;

void enqueue(Grid grid, void* stream);

}  // namespace host

template <typename Program>
void launch(const Program& program, std::int64_t workgroups, int threads, void* stream) {
  using Shared = typename Program::Shared;
  const auto body = [program](void* shared) { program(*static_cast<Shared*>(shared)); };
  host::enqueue({body, sizeof(Shared), workgroups, threads}, stream);
}

inline int thread_index() { return host::running.thread_index; }
inline int thread_count() { return host::running.thread_count; }
inline std::int64_t workgroup_index() { return host::running.workgroup_index; }
inline std::int64_t workgroup_count() { return host::running.workgroup_count; }
inline int wave_size() { return host::running.wave_size; }

void barrier();
float shuffle_xor(float value, int mask);
void wait_for_flag(unsigned* flag, unsigned* stalled);
void trap();

// One fiber runs at a time, so plain accesses are atomic and in order.
template <typename T>
T atomic_add(T* address, T value) {
  return std::exchange(*address, *address + value);
}
inline void set_flag(unsigned* flag, unsigned value) { *flag = value; }
inline void fence() {}

inline float fast_exp2(float x) {
  return std::exp2(host::running.defect == host::DeviceDefect::poor_exp2
                       ? std::round(x * 0x1p14F) * 0x1p-14F
                       : x);
}
inline float fast_log2(float x) { return std::log2(x); }
inline float fast_tanh(float x) { return std::tanh(x); }
inline float fast_reciprocal(float x) { return 1 / x; }

}  // namespace ulpwise::device
