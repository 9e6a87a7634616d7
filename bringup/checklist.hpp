// The first thing to run on a new GPU, driver or compiler.
#pragma once

#include <set>

#include "reports/checklist.hpp"
#include "sweeps/profile.hpp"
#include "sweeps/worker/worker_bench.hpp"

namespace ulpwise {

struct Bringup {
  Checklist checklist;
  DeviceProfile profile;
  int devices = 1;  // That the machine has.
};

// `open` chooses the worker, and throws BadInput to say why there is none. Each step is passed to
// `watch` as it ends.
Bringup bring_up(const std::function<WorkerOptions()>& open, const std::set<std::string>& accepted,
                 const std::function<void(const Step&)>& watch);

}  // namespace ulpwise
