// What the commands that run kernels share.
#pragma once

#include "cli/command.hpp"
#include "sweeps/runs/runs.hpp"
#include "sweeps/worker/worker_bench.hpp"

namespace ulpwise {

std::vector<Option> target_options();
// Every key of a case. Each takes a list or a range too.
std::vector<Option> case_options();
Option kernel_option();

bool models_a_device(const Arguments& arguments);
WorkerOptions worker_in(const Arguments& arguments, std::span<const Subject> subjects = {},
                        const Shard& shard = {});
RunnerOptions runner_options_in(const Arguments& arguments, const WorkerOptions& worker);
// The operands, or else the flags alone, give the cases.
RunPlan plan_in(const Arguments& arguments);

}  // namespace ulpwise
