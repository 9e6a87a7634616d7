// The queue on `host`. device/queue.hpp describes it.
#pragma once

#include <unistd.h>

#include <cstring>
#include <mutex>
#include <string>

#include "device/host/scheduler.hpp"

namespace ulpwise::device {

class Queue {
 public:
  explicit Queue(int /*index*/) {}

  static std::string name() { return "the CPU, as the target host"; }
  static std::size_t free_bytes() { return sysconf(_SC_PHYS_PAGES) / 8 * sysconf(_SC_PAGESIZE); }

  // It starts as NaNs, so that a read before the first write shows.
  static std::shared_ptr<std::byte> allocate(std::size_t bytes) {
    std::shared_ptr<std::byte> memory(static_cast<std::byte*>(std::malloc(bytes + 1)), std::free);
    if (memory) fill(memory.get(), 0xff, bytes);
    return memory;
  }
  static std::shared_ptr<std::byte> allocate_on_host(std::size_t bytes) { return allocate(bytes); }
  static void upload(void* to, const void* from, std::size_t bytes) {
    std::memcpy(to, from, bytes);
  }
  static void download(void* to, const void* from, std::size_t bytes) { upload(to, from, bytes); }
  static void fill(void* to, int byte, std::size_t bytes) { std::memset(to, byte, bytes); }
  static void finish() {}
  static void finish_all() {}

  template <typename Program>
  void run(const Program& program, std::int64_t workgroups, int threads) {
    const std::scoped_lock lock(mutex_);
    launch(program, workgroups, threads, &scheduler_.stream(0));
    scheduler_.run();
  }

 private:
  std::mutex mutex_;
  host::Scheduler scheduler_{32, host::matrix_units().front(), host::DeviceDefect::none};
};

}  // namespace ulpwise::device
