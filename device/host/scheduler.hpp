// Runs grids on one CPU thread, with a fiber for each GPU thread.
//
// A fixed number of workgroups is resident, drawn from the grids at the head of both streams. They
// take turns of a random number of barriers. Within a turn a thread runs until it must wait, and a
// wave runs as far ahead of the others as it can, which is what exposes a missing barrier.
#pragma once

#include <boost/context/fiber.hpp>

#include <array>
#include <deque>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "device/host/matrix_unit.hpp"
#include "device/host/wave.hpp"

namespace ulpwise::device::host {

struct QueuedGrid {
  Grid grid;
  std::int64_t started = 0;
  std::int64_t finished = 0;
  // Workgroups start `step` apart, modulo their number.
  std::int64_t next = 0;
  std::int64_t step = 1;
};

using Stream = std::deque<QueuedGrid>;

class Scheduler {
 public:
  static constexpr int resident_workgroups = 6;

  struct Wave {
    std::vector<int> waiting;
    WaveRegisters registers;
  };

  Scheduler(int wave_size, const MatrixUnit& unit, DeviceDefect defect)
      : wave_size_(wave_size), unit_(unit), defect_(defect) {}

  void seed(std::uint64_t seed) { random_.seed(seed); }
  int wave_size() const { return wave_size_; }
  Stream& stream(int index) { return streams_.at(index); }
  // Runs all that is queued. Throws DeviceFault.
  void run();

  // The rest is for the running fiber.
  const MatrixUnit& unit() const { return unit_; }
  Wave& wave() { return current_->waves[wave_index()]; }
  bool last_of_wave() { return std::ssize(wave().waiting) + 1 == wave_size_; }
  void join_wave() { join(wave().waiting, wave_size_); }
  void join_workgroup();
  void wait_for(const unsigned* flag);
  void trap(const std::string& why = "trapped");

  // Parts for other ways to wait. A thread that sleeps runs again only once another wakes it.
  void sleep() { run_next_thread(); }
  void wake(int thread) { current_->ready.push_back(thread); }
  // Lets all else run first.
  void yield();
  // Counts a barrier that has opened, which may end the workgroup's turn.
  void pass_barrier();

 private:
  struct FlagWait {
    int thread;
    const unsigned* flag;
  };

  struct Workgroup {
    QueuedGrid* source = nullptr;  // Null while the place is free.
    std::int64_t index = 0;
    int unfinished = 0;
    std::vector<int> ready;  // The last runs next.
    std::vector<int> at_barrier;
    std::vector<FlagWait> at_flag;
    std::vector<Wave> waves;
    std::vector<std::max_align_t> shared;
    // Each runs one thread after another, so that stacks are made once.
    std::deque<boost::context::fiber> fibers;
  };

  void admit(Workgroup& workgroup);
  void start(Workgroup& workgroup, QueuedGrid& source);
  void add_fiber(Workgroup& workgroup);
  bool give_turn(Workgroup& workgroup);
  [[noreturn]] void fail(const char* cause, const std::string& message);

  void join(std::vector<int>& waiting, int expected);
  void run_next_thread();
  void switch_to(boost::context::fiber& next);

  int wave_size_;
  const MatrixUnit& unit_;
  DeviceDefect defect_;
  std::mt19937_64 random_;
  std::array<Stream, 2> streams_;
  std::array<Workgroup, resident_workgroups> resident_;
  Workgroup* current_ = nullptr;
  int barriers_left_ = 0;
  std::string trapped_;  // Why, or empty.
  // A switch hands the new fiber the old one's continuation, which belongs in *previous_.
  boost::context::fiber main_;
  boost::context::fiber* active_ = &main_;
  boost::context::fiber* previous_ = nullptr;
};

}  // namespace ulpwise::device::host
