#include "sweeps/runner/room.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>

#include "oracle/problem/vocabulary.hpp"
#include "sweeps/bench/bench.hpp"

namespace ulpwise {
namespace {

double available_bytes() {
  double bytes = 0x1p63;
  std::ifstream memory("/proc/meminfo");
  for (std::string word; memory >> word;) {
    if (double kibibytes = 0; word == "MemAvailable:" && memory >> kibibytes)
      bytes = 1024 * kibibytes;
  }
  // A container's limit, under either version of control groups.
  for (const char* file :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (double limit = 0; std::ifstream(file) >> limit) bytes = std::min(bytes, limit);
  }
  return bytes;
}

}  // namespace

void require_room(const Inputs& outline, const DeviceInfo& device) {
  // An input is held here, and unless the target generates it, in shared memory and in the worker.
  // So is a relaunch's output, beside the first launch's. A target on the CPU holds two launches.
  const int on_target = device.target == "cuda" || device.target == "hip" ? 0 : 2;
  double needed = 0;
  for (const auto& [name, tensor] : outline.problem.tensors()) {
    if (!outline.placements.contains(name)) continue;
    const bool is_generated = outline.placements.at(name).generator.has_value();
    const int copies = is_generated ? 1 : 4;
    needed += static_cast<double>(tensor.size() * bytes_per_element(tensor.type())) *
              (copies + on_target);
  }
  if (needed < 0x1p27) return;
  if (const double available = available_bytes(); needed > available) {
    throw NoRoom(
        fmt::format("it needs about {:.0f} GB of the host's memory, and {:.0f} GB are free",
                    needed / 1e9, available / 1e9));
  }
}

}  // namespace ulpwise
