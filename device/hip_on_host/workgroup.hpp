// A running workgroup of a user's kernel: its shared memory, and who waits for whom.
//
// The built-in kernels keep every lane in step. A user's need not, so here, as on a GPU, a thread
// that has returned is not waited for, and a shuffle joins only the lanes that get to it.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "device/hip_on_host/include/hip/device.hpp"
#include "device/host/scheduler.hpp"

namespace ulpwise::hip_on_host {

class Workgroup : public std::enable_shared_from_this<Workgroup> {
 public:
  Workgroup(device::host::Scheduler& scheduler, const Launch& launch);

  // Shared variables are static, so workgroups take turns at the same addresses.
  void share(Bytes variable);
  void save_shared();
  void restore_shared() const;

  int barrier(int thread, bool vote);
  Answer exchange(int thread, const Offer& offer);
  // True for the last thread.
  bool finish(int thread);

 private:
  using Lanes = std::uint64_t;
  struct Wave {
    Lanes live = 0;
    Lanes at_barrier = 0;
    Lanes at_exchange = 0;
    std::array<Offer, 64> offers;
    std::array<Answer, 64> answers;
  };
  struct Variable {
    Bytes bytes;
    std::vector<std::byte> saved;
  };

  Wave& wave_of(int thread) { return waves_[thread / wave_size_]; }
  Lanes lane_of(int thread) const { return Lanes{1} << thread % wave_size_; }
  void open_barrier();
  void settle(int thread);
  void answer(int thread, Lanes group);

  device::host::Scheduler& scheduler_;
  int wave_size_;
  int live_;
  Bytes dynamic_shared_;
  std::vector<Wave> waves_;
  std::vector<Variable> variables_;
  std::vector<int> at_barrier_;
  int votes_ = 0;
  int last_votes_ = 0;
};

}  // namespace ulpwise::hip_on_host
