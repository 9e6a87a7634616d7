#pragma once

#include <memory>

#include "sweeps/worker/process.hpp"

namespace ulpwise {

struct WorkerOptions {
  std::filesystem::path program;
  TargetOptions target;
  std::string target_name;
  // For one round of launches. If unset, a minute, and more for large tensors.
  std::optional<std::chrono::duration<double>> timeout;
};

// A bench in a worker process, which lives across cases and is replaced after a crash.
class WorkerBench : public Bench {
 public:
  explicit WorkerBench(WorkerOptions options) : options_(std::move(options)) {}

  DeviceInfo info() override;
  void load(const std::string& kernel) override;
  Offer ask(const Launch& launch) override;
  RoundResult run(const Round& round) override;
  void forget() override { process_.reset(); }
  bool forgets_all() const override { return true; }
  // Throws BadInput.
  PluginFacts identify(const std::string& plugin, const std::string& question = {});

 private:
  void start();
  Reply exchange(const Request& request, std::chrono::duration<double> timeout);
  // Sees the worker out, and returns its status.
  int bury(bool kill);

  WorkerOptions options_;
  std::unique_ptr<WorkerProcess> process_;
  std::optional<DeviceInfo> info_;
  bool stuck_ = false;  // A worker could not be ended.
};

// The worker for `target` that stands in `folder`; for "auto", the first whose device opens, `host`
// being last, unless a GPU is gone whose driver has its file in `devices`. `options` holds the
// rest. Throws BadInput.
WorkerOptions choose_worker(const std::filesystem::path& folder, std::string_view target,
                            WorkerOptions options = {},
                            const std::filesystem::path& devices = "/dev");

}  // namespace ulpwise
