// The target `host`.
#include "kernels/target.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <system_error>

#include "device/hip_on_host/scheduled_device.hpp"
#include "device/host/scheduler.hpp"
#include "kernels/builtin.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

using device::host::Scheduler;

device::host::DeviceDefect defect_named(const std::string& name) {
  const std::vector<std::string_view> names{"none", "flush-subnormals", "truncating-conversion",
                                            "poor-exp2", "swapped-lanes"};
  const auto found =
      std::find(names.begin(), names.end(), name.empty() ? "none" : normalised(name, '-'));
  if (found == names.end()) refuse_unknown("device defect", name, names);
  return static_cast<device::host::DeviceDefect>(found - names.begin());
}

class HostTarget final : public Target {
 public:
  explicit HostTarget(const TargetOptions& options)
      : wave_size_(options.wave_size),
        order_seed_(options.order_seed),
        scheduler_(options.wave_size,
                   entry_named(device::host::matrix_units(), options.matrix_unit, "matrix unit"),
                   defect_named(options.defect)) {
    scheduler_.seed(order_seed_);
    if (wave_size_ != 32 && wave_size_ != 64)
      refuse("a wave has 32 or 64 lanes, not {}", wave_size_);
  }

  DeviceInfo info() const override {
    return {.target = "host",
            .name = fmt::format("CPU, modelling {}", scheduler_.unit().name),
            .arch = std::string(scheduler_.unit().arch),
            .wave_size = wave_size_,
            .versions = {{"compiler", __VERSION__}}};
  }

  GuardedMemory allocate(std::size_t bytes) override {
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    const std::size_t mapped = std::max(page, (bytes + page - 1) / page * page);
    const std::size_t reserved = mapped + 2 * guard_bytes;
    const auto failure = [&] {
      return std::system_error(errno, std::generic_category(),
                               fmt::format("cannot allocate {} guarded bytes", bytes));
    };
    void* address =
        mmap(nullptr, reserved, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (address == MAP_FAILED) throw failure();
    const std::shared_ptr<void> range(address,
                                      [reserved](void* start) { munmap(start, reserved); });
    std::byte* start = static_cast<std::byte*>(address) + guard_bytes;
    if (mprotect(start, mapped, PROT_READ | PROT_WRITE) != 0) throw failure();
    return {{range, start}, mapped};
  }

  void upload(void* to, const void* from, std::size_t bytes) override {
    synchronize();
    if (bytes > 0) std::memcpy(to, from, bytes);
  }

  void download(void* to, const void* from, std::size_t bytes) override { upload(to, from, bytes); }

  void fill(void* to, std::uint8_t byte, std::size_t bytes) override {
    synchronize();
    if (bytes > 0) std::memset(to, byte, bytes);
  }

  void* stream(int index) override { return &scheduler_.stream(index); }

  void synchronize() override { scheduler_.run(); }

  void restart_order() override { scheduler_.seed(order_seed_); }

  std::unique_ptr<Kernel> make_kernel(const std::string& name) override {
    return make_builtin(name, {wave_size_, Scheduler::resident_workgroups});
  }

 private:
  int wave_size_;
  std::uint64_t order_seed_;
  Scheduler scheduler_;
  hip_on_host::ScheduledDevice for_users_source_{scheduler_};
};

}  // namespace

std::unique_ptr<Target> open_target(const TargetOptions& options) {
  return std::make_unique<HostTarget>(options);
}

}  // namespace ulpwise
