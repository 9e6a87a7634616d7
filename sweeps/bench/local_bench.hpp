#pragma once

#include <functional>
#include <memory>

#include "sweeps/bench/guarded_span.hpp"

namespace ulpwise {

// Runs kernels in this process, so a memory fault or an endless loop takes the process with it.
class LocalBench : public Bench {
 public:
  struct Hooks {
    // In place of the target's own kernels.
    std::function<std::unique_ptr<Kernel>(const std::string& name)> make_kernel;
    // Told of every buffer just before a round is launched.
    std::function<void(const std::vector<Region>&)> placed;
    // launch_generator(), as built for this target. Without it, inputs are all copied there.
    std::function<LaunchGenerator> generate;
  };
  explicit LocalBench(std::unique_ptr<Target> target, Hooks hooks = {});

  DeviceInfo info() override { return target_->info(); }
  void load(const std::string& kernel) override;
  Offer ask(const Launch& launch) override;
  RoundResult run(const Round& round) override;

 private:
  RoundResult launch_and_collect(const Round& round);
  void prepare_workspaces(const Round& round);

  // In this order, because the others must be destroyed before the target.
  std::unique_ptr<Target> target_;
  Hooks hooks_;
  std::unique_ptr<Kernel> kernel_;
  bool is_builtin_ = false;
  std::vector<GuardedSpan> workspaces_;
};

}  // namespace ulpwise
