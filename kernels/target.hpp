// What a runner needs of a target. Each of the libraries ulpwise::target_host, target_cuda and
// target_hip defines the functions below, so a program links exactly one.
#pragma once

#include <ulpwise/kernel.hpp>

#include <cstdint>
#include <memory>
#include <string>

#include "device/errors.hpp"
#include "device/guards.hpp"

namespace ulpwise {

struct TargetOptions {
  int device = 0;
  bool wraps_device = false;  // Takes it modulo the number of GPUs, as for a process's local rank.
  // The rest applies to `host` alone.
  int wave_size = 32;
  std::string matrix_unit = "hopper";  // hopper, cdna2, cdna3, rdna3 or rdna4
  std::uint64_t order_seed = 0;  // Chooses the order of threads, afresh at each restart_order().
  std::string defect;            // Planted in the device itself, to test bring-up.
};

struct DeviceInfo {
  std::string target;  // host, cuda or hip
  std::string name;
  std::string arch;          // As Contract takes it; on `host`, the chip that is modelled.
  int index = 0, count = 1;  // Among the machine's devices.
  int wave_size = 0;
  Keys versions;
  std::string unguarded;  // Why tensors have no guard pages, and what that misses; or empty.
};

class Target {
 public:
  virtual ~Target() = default;

  virtual DeviceInfo info() const = 0;
  virtual GuardedMemory allocate(std::size_t bytes) = 0;
  // Copies and fills wait for both streams, and are complete when they return.
  virtual void upload(void* to, const void* from, std::size_t bytes) = 0;
  virtual void download(void* to, const void* from, std::size_t bytes) = 0;
  virtual void fill(void* to, std::uint8_t byte, std::size_t bytes) = 0;
  // Streams 0 and 1, whose launches may run at the same time.
  virtual void* stream(int index) = 0;
  // Waits for both streams. Throws DeviceFault.
  virtual void synchronize() = 0;
  // On `host`, so that a replay sees the same orders of threads whatever ran before.
  virtual void restart_order() {}
  // A built-in kernel, sound or with a planted fault. Throws BadInput if this target lacks it.
  virtual std::unique_ptr<Kernel> make_kernel(const std::string& name) = 0;
};

// Throws NoDevice, or BadInput for an option that `host` does not have.
std::unique_ptr<Target> open_target(const TargetOptions& options);

}  // namespace ulpwise
