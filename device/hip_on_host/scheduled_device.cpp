#include "device/hip_on_host/scheduled_device.hpp"

#include <map>
#include <mutex>

namespace ulpwise::hip_on_host {
namespace {

// HIP's calls name no device, so the process must know its own.
struct OpenDevices {
  std::recursive_mutex mutex;
  std::vector<ScheduledDevice*> oldest_first;
};

OpenDevices& open_devices() {
  static OpenDevices& devices = *new OpenDevices;  // It outlives every static target.
  return devices;
}

}  // namespace

struct ScheduledDevice::Queued {
  Launch launch;
  std::shared_ptr<void> kernel;
  std::map<std::int64_t, std::shared_ptr<Workgroup>> resident;
};

ScheduledDevice::ScheduledDevice(device::host::Scheduler& scheduler) : scheduler_(scheduler) {
  const std::scoped_lock lock(open_devices().mutex);
  open_devices().oldest_first.push_back(this);
}

ScheduledDevice::~ScheduledDevice() {
  const std::scoped_lock lock(open_devices().mutex);
  std::erase(open_devices().oldest_first, this);
}

void ScheduledDevice::enqueue(const Launch& launch, void* stream) {
  const auto queued = std::make_shared<Queued>(Queued{launch, {launch.kernel, launch.destroy}, {}});
  device::host::enqueue({.body = [this, queued](void* /*shared*/) { run_thread(*queued); },
                         .workgroups = launch.workgroups,
                         .threads = launch.threads},
                        stream != nullptr ? stream : &scheduler_.stream(0));
}

void ScheduledDevice::run_thread(Queued& queued) {
  const std::int64_t index = device::workgroup_index();
  std::shared_ptr<Workgroup>& workgroup = queued.resident[index];
  if (!workgroup) {
    if (const auto other = in_shared_memory_.lock()) other->save_shared();
    in_shared_memory_ = workgroup = std::make_shared<Workgroup>(scheduler_, queued.launch);
  }
  const Thread thread{&queued.launch, workgroup.get(), device::thread_index()};
  enter(thread);
  queued.launch.run(queued.launch.kernel);
  if (workgroup->finish(thread.index)) queued.resident.erase(index);
}

void ScheduledDevice::enter(const Thread& thread) {
  if (const auto other = in_shared_memory_.lock(); other.get() != thread.workgroup) {
    if (other) other->save_shared();
    thread.workgroup->restore_shared();
    in_shared_memory_ = thread.workgroup->weak_from_this();
  }
  running_ = thread;
  thread.launch->enter(thread.launch->kernel, device::workgroup_index(), thread.index);
}

int ScheduledDevice::barrier(bool vote) {
  const Thread thread = running_;
  const int votes = thread.workgroup->barrier(thread.index, vote);
  enter(thread);
  return votes;
}

Answer ScheduledDevice::exchange(const Offer& offer) {
  const Thread thread = running_;
  const Answer answer = thread.workgroup->exchange(thread.index, offer);
  enter(thread);
  return answer;
}

void ScheduledDevice::yield() {
  const Thread thread = running_;
  scheduler_.yield();
  enter(thread);
}

}  // namespace ulpwise::hip_on_host

ulpwise::hip_on_host::Device* ulpwise_host_device() {
  using namespace ulpwise::hip_on_host;
  namespace host = ulpwise::device::host;
  const std::scoped_lock lock(open_devices().mutex);
  if (open_devices().oldest_first.empty()) {
    static host::Scheduler scheduler(32, host::matrix_units().front(), host::DeviceDefect::none);
    static ScheduledDevice own(scheduler);
  }
  return open_devices().oldest_first.back();
}
