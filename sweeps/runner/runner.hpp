// From a job and a kernel to a record.
#pragma once

#include <filesystem>
#include <set>

#include "cases/suites/suite.hpp"
#include "reports/record.hpp"
#include "sweeps/probing/probing.hpp"
#include "sweeps/runner/invariance.hpp"
#include "sweeps/runner/trial.hpp"

namespace ulpwise {

// A kernel under test.
struct Subject {
  std::string name;     // In records.
  std::string address;  // What a bench loads.
  std::string op;
  bool planted = false;
  std::vector<std::string> replay_words;  // The command that runs it, if any, without the case.
  std::string target;                     // The only one that it runs on, if there is one.
  std::string content;                    // A digest of its code, unless that is the program's.
  // By case id: outputs that the suite wants and that the kernel cannot be asked for, each
  // with whether the user named it.
  std::map<std::string, std::map<std::string, bool>> unasked_outputs;
  OwnRecipe own;  // Of its operation.
  // For a kernel that no bench can hold, as one with a PyTorch reference: launches it and judges.
  std::function<Trial(const Case&, const TrialOptions&)> examine;
  OutputsOf outputs_of;  // Launches such a kernel, and judges nothing.

  static Subject builtin(std::string_view name);
  // As a suite may list it.
  std::string full_name() const;
  bool is_listed_as(std::string_view listed) const;
  // An empty list is for all.
  bool is_among(std::span<const std::string> only) const;
  bool takes(const Job& job) const;
  // Whether that schedule setting of the case has no effect. Only a built-in kernel is known so
  // well.
  bool ignores(const Case& test_case, std::string_view setting) const;
};

// The same on any machine and for any kernel.
std::string id_of(const Job& job);
// For a case that ulpwise chose, and on which the reference turned out to be undefined; or a
// speculative one that was not judged in full.
bool is_left_out(const Record& record);
// The group's name and the keys, such as "decode-dtype=bf16-seq_kv=64".
std::string test_name(const Job& job);

struct RunnerOptions {
  TrialOptions trial;  // Its tolerance and contract apply on top of each job's.
  Precision tolerance_reference = Precision::fp64;
  std::string gate;  // Empty if none was chosen.
  Keys replay_keys;  // The options that chose the target and the way of judging.
  std::optional<std::filesystem::path> save_failures;
  bool shrink = false;
  std::string invariant;  // A size on which no bit of a row may depend, if any.
  double seconds = 0;     // Of search, for each kernel.
  bool finite = false;    // The search puts no NaN or infinity among the inputs.
  std::string program;    // A digest of what runs and judges the kernels.
};

class Runner {
 public:
  Runner(Bench& bench, RunnerOptions options) : bench_(bench), options_(std::move(options)) {}

  // All throw NoDevice once the device has stopped answering.
  Record run(const Subject& subject, const Job& job);
  Trial attempt(const Subject& subject, const Job& job);
  // Launches once, and judges without a diagnosis.
  Trial glance(const Subject& subject, const Job& job);
  // Launches once, and judges nothing.
  Trial launch(const Subject& subject, const Job& job);

  // Uses no bench, so it may run beside a launch. The trials are launch()'s.
  void judge_together(std::span<Trial> trials, const Job& job) const;
  Record record_of(const Subject& subject, const Job& job, const Trial& trial) const;
  // The same, once a failure has been retried in a fresh worker, probed, shrunk and saved.
  Record conclude(const Subject& subject, const Job& job, Trial trial);

  const RunnerOptions& options() const { return options_; }
  double seconds_on_failures(const Subject& subject) {
    return seconds_on_failures_[subject.address];
  }
  void open() { device_ = bench_.info(); }
  const DeviceInfo& device() const { return device_; }

 private:
  TrialOptions options_for(const Job& job) const;
  // One record for all the variants that the kernel lists, with the findings of the worst.
  Record run_every_variant(const Subject& subject, const Job& job);
  std::string replay_of(const Subject& subject, const Job& job) const;
  Trial tried(const Subject& subject, const Job& job, const TrialOptions& options);
  void start_afresh();
  void check_invariance(const Subject& subject, const Job& job, Trial& trial);
  // Whether a failure of this kernel can, and should, be confirmed in a fresh worker.
  bool retries(const Subject& subject) const { return bench_.forgets_all() && !subject.planted; }
  // If the failure needs earlier cases, `job` gets them.
  void retry(const Subject& subject, Job& job, const Trial& trial, Record& record);
  Probed probed(const Subject& subject, const Job& job);
  // Experiments and probes on the first few failures of a kernel that have no single cause.
  void follow_up(const Subject& subject, const Job& job, Record& record);
  void shrink_failure(const Subject& subject, Job job, Trial& trial, Record& record);
  void save(const Subject& subject, const Trial& trial, Record& record) const;

  static constexpr int most_followed_up = 4;
  static constexpr double least_for_failures = 3;  // Seconds, in a run that has a search.

  Bench& bench_;
  RunnerOptions options_;
  DeviceInfo device_;
  // Each case that was launched, with its kernel's address.
  std::vector<std::pair<std::string, Case>> launched_;
  std::size_t worker_start_ = 0;  // The first of them that the present worker has seen.
  // By kernel address: the shapes that have been checked for invariance in large batches.
  std::map<std::string, std::set<Keys>> batched_;
  std::map<std::string, int> followed_up_;             // By kernel address.
  std::map<std::string, double> seconds_on_failures_;  // Likewise.
  bool is_late_ = false;  // They are used up for the kernel that runs now.
};

}  // namespace ulpwise
