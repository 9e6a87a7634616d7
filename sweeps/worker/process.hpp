#pragma once

#include <sys/types.h>

#include <filesystem>

#include "sweeps/worker/channel.hpp"

namespace ulpwise {

class Descriptor {
 public:
  Descriptor() = default;
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(); }

  // Takes over a new descriptor. Throws std::system_error if its making failed.
  void own(int descriptor);
  void close();
  int get() const { return descriptor_; }

 private:
  int descriptor_ = -1;
};

// A worker, spawned and not forked: a GPU runtime does not survive a fork.
class WorkerProcess {
 public:
  // Throws std::system_error.
  explicit WorkerProcess(const std::filesystem::path& program);
  ~WorkerProcess();

  Channel channel() const { return {socket_.get(), memory_.get()}; }
  // The end of what it has printed since clear_output().
  std::string output() const;
  void clear_output() const;

  void kill() const;
  // Its status as waitpid gives it. Empty if it has not ended in time, as when a driver holds it.
  std::optional<int> wait_for_end(std::chrono::seconds limit);

 private:
  Descriptor socket_, memory_, output_;
  pid_t id_ = 0;
  std::optional<int> status_;
};

}  // namespace ulpwise
