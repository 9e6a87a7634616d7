#pragma once

#include "sweeps/bench/local_bench.hpp"

namespace ulpwise {

// The whole of a worker's life: answers the program that spawned it, until that one goes.
// Returns the exit status.
int serve(std::unique_ptr<Target> (*open)(const TargetOptions&), LocalBench::Hooks hooks = {});

}  // namespace ulpwise
