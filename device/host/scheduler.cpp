#include "device/host/scheduler.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "device/errors.hpp"

namespace ulpwise::device {
namespace host {
namespace {

// The odd size spreads the tops of the stacks over the sets of the cache.
constexpr std::size_t stack_bytes = 64 * 1024 + 19 * 64;
constexpr int longest_turn = 24;

// On x86 each fiber has a floating-point mode of its own.
void flush_subnormals_in_this_fiber() {
#if defined(__x86_64__)
  __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#else
  trap();
#endif
}

}  // namespace

void enqueue(Grid grid, void* stream) {
  if (grid.workgroups > 0) static_cast<Stream*>(stream)->push_back({std::move(grid)});
}

void Scheduler::run() {
  while (!streams_[0].empty() || !streams_[1].empty()) {
    bool progressed = false;
    const std::size_t first = random_() % resident_workgroups;
    for (std::size_t place = first; place < first + resident_workgroups; ++place) {
      Workgroup& workgroup = resident_[place % resident_workgroups];
      if (workgroup.source == nullptr) admit(workgroup);
      if (workgroup.source != nullptr && give_turn(workgroup)) progressed = true;
    }
    if (!progressed) {
      const bool on_flag = std::any_of(resident_.begin(), resident_.end(),
                                       [](const Workgroup& w) { return !w.at_flag.empty(); });
      fail("hang", on_flag ? "deadlock: every workgroup waits for a flag that is never set"
                           : "deadlock: some threads never reached a barrier");
    }
    for (Stream& stream : streams_) {
      if (!stream.empty() && stream.front().finished == stream.front().grid.workgroups) {
        stream.pop_front();
      }
    }
  }
}

void Scheduler::admit(Workgroup& workgroup) {
  const std::size_t preferred = random_() % 2;
  for (const std::size_t index : {preferred, 1 - preferred}) {
    Stream& stream = streams_[index];
    if (!stream.empty() && stream.front().started < stream.front().grid.workgroups) {
      return start(workgroup, stream.front());
    }
  }
}

void Scheduler::start(Workgroup& workgroup, QueuedGrid& source) {
  const Grid& grid = source.grid;
  if (source.started++ == 0) {
    source.next = random_() % grid.workgroups;
    source.step = random_() % grid.workgroups;
    while (std::gcd(source.step, grid.workgroups) != 1) ++source.step;
  }
  workgroup.source = &source;
  workgroup.index = std::exchange(source.next, (source.next + source.step) % grid.workgroups);
  workgroup.unfinished = grid.threads;

  // Shared memory starts as NaNs, so that a read before the first write shows.
  workgroup.shared.resize(grid.shared_bytes / sizeof(std::max_align_t) + 1);
  std::memset(workgroup.shared.data(), 0xff, grid.shared_bytes);
  const std::size_t waves = (grid.threads + wave_size_ - 1) / wave_size_;
  workgroup.waves.resize(std::max(workgroup.waves.size(), waves));
  while (std::ssize(workgroup.fibers) < grid.threads) add_fiber(workgroup);

  workgroup.ready.resize(grid.threads);
  for (int thread = 0; thread < grid.threads; ++thread) {
    workgroup.ready[thread] = thread;
    std::swap(workgroup.ready[thread], workgroup.ready[random_() % (thread + 1)]);
  }
}

void Scheduler::add_fiber(Workgroup& workgroup) {
  const auto run_threads = [this, &workgroup](boost::context::fiber&& from) {
    *previous_ = std::move(from);
    if (defect_ == DeviceDefect::flush_subnormals) flush_subnormals_in_this_fiber();
    while (workgroup.source != nullptr) {
      workgroup.source->grid.body(workgroup.shared.data());
      --workgroup.unfinished;
      run_next_thread();
    }
    return std::move(main_);
  };
  workgroup.fibers.emplace_back(std::allocator_arg, boost::context::fixedsize_stack(stack_bytes),
                                run_threads);
}

bool Scheduler::give_turn(Workgroup& workgroup) {
  std::erase_if(workgroup.at_flag, [&](const FlagWait& wait) {
    if (*wait.flag != 0) workgroup.ready.push_back(wait.thread);
    return *wait.flag != 0;
  });
  if (workgroup.ready.empty()) return false;

  const Grid& grid = workgroup.source->grid;
  running = {this,
             0,
             grid.threads,
             wave_size_,
             workgroup.index,
             grid.workgroups,
             unit_.fp8,
             defect_,
             wave_size_ == 64 ? LaneLayout::mfma : unit_.layout_of_32};
  current_ = &workgroup;
  barriers_left_ = 1 + random_() % longest_turn;
  run_next_thread();
  if (!trapped_.empty())
    fail("abort", "workgroup " + std::to_string(workgroup.index) + " " + trapped_);
  if (workgroup.unfinished == 0) ++std::exchange(workgroup.source, nullptr)->finished;
  return true;
}

void Scheduler::fail(const char* cause, const std::string& message) {
  resident_ = {};
  for (Stream& stream : streams_) stream.clear();
  trapped_.clear();
  throw DeviceFault(cause, message);
}

void Scheduler::join(std::vector<int>& waiting, int expected) {
  if (std::ssize(waiting) + 1 < expected) {
    waiting.push_back(running.thread_index);
    return run_next_thread();
  }
  current_->ready.insert(current_->ready.end(), waiting.begin(), waiting.end());
  waiting.clear();
}

void Scheduler::join_workgroup() {
  const bool last = std::ssize(current_->at_barrier) + 1 == running.thread_count;
  join(current_->at_barrier, running.thread_count);
  if (last) pass_barrier();
}

void Scheduler::pass_barrier() {
  if (--barriers_left_ != 0) return;
  wake(running.thread_index);
  switch_to(main_);
}

void Scheduler::yield() {
  static constexpr unsigned always_set = 1;
  current_->at_flag.push_back({running.thread_index, &always_set});
  run_next_thread();
}

void Scheduler::wait_for(const unsigned* flag) {
  if (*flag != 0) return;
  current_->at_flag.push_back({running.thread_index, flag});
  run_next_thread();
}

void Scheduler::trap(const std::string& why) {
  trapped_ = why;
  switch_to(main_);
}

void Scheduler::run_next_thread() {
  std::vector<int>& ready = current_->ready;
  if (ready.empty()) return switch_to(main_);
  running.thread_index = ready.back();
  ready.pop_back();
  switch_to(current_->fibers[running.thread_index]);
}

void Scheduler::switch_to(boost::context::fiber& next) {
  previous_ = std::exchange(active_, &next);
  boost::context::fiber from = std::move(next).resume();
  previous_->swap(from);
}

}  // namespace host

void barrier() { host::running.scheduler->join_workgroup(); }
void wait_for_flag(unsigned* flag, unsigned* /*stalled*/) {
  host::running.scheduler->wait_for(flag);
}
void trap() { host::running.scheduler->trap(); }

}  // namespace ulpwise::device
