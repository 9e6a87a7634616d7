// From a job and a kernel to a record.
#pragma once

#include <filesystem>

#include "cases/suites/suite.hpp"
#include "reports/record.hpp"
#include "sweeps/runner/trial.hpp"

namespace ulpwise {

// A kernel under test.
struct Subject {
  std::string name;     // In records.
  std::string address;  // What a bench loads.
  std::string op;
  bool planted = false;
  std::vector<std::string> replay_words;  // The command that runs it, without the case.
  std::string target;                     // The only one that it runs on, if there is one.

  static Subject builtin(std::string_view name);
  // As a suite may list it.
  std::string full_name() const;
  bool takes(const Job& job) const;
};

struct RunnerOptions {
  TrialOptions trial;  // Its tolerance and contract apply on top of each job's.
  Precision tolerance_reference = Precision::fp64;
  std::string gate = "budget";
  Keys replay_keys;  // The options that chose the target and the way of judging.
  std::optional<std::filesystem::path> save_failures;
  bool shrink = false;
};

class Runner {
 public:
  Runner(Bench& bench, RunnerOptions options) : bench_(bench), options_(std::move(options)) {}

  // All throw NoDevice once the device has stopped answering.
  Record run(const Subject& subject, const Job& job);
  Trial attempt(const Subject& subject, const Job& job);
  // Launches once, and judges nothing.
  Trial launch(const Subject& subject, const Job& job);

  // These two use no bench, so they may run beside a launch. The trials are launch()'s.
  void judge_together(std::span<Trial> trials, const Job& job) const;
  Record record_of(const Subject& subject, const Job& job, const Trial& trial) const;

  const RunnerOptions& options() const { return options_; }
  void open() { device_ = bench_.info(); }
  const DeviceInfo& device() const { return device_; }

 private:
  TrialOptions options_for(const Job& job) const;
  std::string replay_of(const Subject& subject, const Job& job) const;
  void keep_failure(const Subject& subject, Job job, Trial trial, Record& record);

  Bench& bench_;
  RunnerOptions options_;
  DeviceInfo device_;
};

}  // namespace ulpwise
