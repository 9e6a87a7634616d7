// Shows a run as it goes: a bar on a terminal, and a plain line now and then anywhere else.
#pragma once

#include <chrono>
#include <cstdint>

namespace ulpwise {

class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  ~Progress() { clear(); }

  // Before anything else is printed.
  void clear();
  void show(std::int64_t done, std::int64_t planned);

 private:
  using Clock = std::chrono::steady_clock;

  bool on_terminal_;
  bool drawn_ = false;
  Clock::time_point start_ = Clock::now(), last_line_ = start_;
  std::int64_t resumed_ = -1;  // Done before this process began.
};

}  // namespace ulpwise
