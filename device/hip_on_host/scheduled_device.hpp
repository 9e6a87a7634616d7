// Runs a user's kernels on a scheduler. While one of these lives, the newest is what
// ulpwise_host_device() returns; with none, as in a test on its own buffers, that makes its own.
#pragma once

#include <memory>

#include "device/hip_on_host/workgroup.hpp"

namespace ulpwise::hip_on_host {

class ScheduledDevice final : public Device {
 public:
  explicit ScheduledDevice(device::host::Scheduler& scheduler);
  ScheduledDevice(const ScheduledDevice&) = delete;
  ~ScheduledDevice();

  int wave_size() const override { return scheduler_.wave_size(); }
  int compute_units() const override { return device::host::Scheduler::resident_workgroups; }
  void enqueue(const Launch& launch, void* stream) override;
  void synchronize() override { scheduler_.run(); }

  void share(Bytes variable) override { running_.workgroup->share(variable); }
  int barrier(bool vote) override;
  Answer exchange(const Offer& offer) override;
  void yield() override;
  void trap() override { scheduler_.trap(); }

 private:
  struct Queued;
  struct Thread {
    const Launch* launch;
    Workgroup* workgroup;
    int index;
  };

  void run_thread(Queued& queued);
  void enter(const Thread& thread);

  device::host::Scheduler& scheduler_;
  Thread running_{};
  std::weak_ptr<Workgroup> in_shared_memory_;  // Whose values the shared variables now hold.
};

}  // namespace ulpwise::hip_on_host
