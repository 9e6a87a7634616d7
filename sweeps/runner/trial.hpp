// One case on one kernel: every launch that the runner makes, and what they show together.
#pragma once

#include <ulpwise/oracle.hpp>

#include "cases/case.hpp"
#include "sweeps/bench/bench.hpp"

namespace ulpwise {

struct Inputs;

// Each does all that the one before does.
enum class Scrutiny {
  outputs_only,  // One launch, whose values are not judged.
  one_launch,
  every_launch,  // Also the relaunches that show faults of state, of order and of addressing.
};

struct TrialOptions {
  Contract contract;  // On top of the kernel's and the device's.
  bool ignore_limits = false;
  bool must_decline = false;
  bool must_run = false;
  bool may_decline_values = false;
  // For Subject::examine: whether the user named the case, and whether a failure is to be saved.
  bool is_named = false, saves = false;
  bool is_speculative = false;  // As in Terms.
  std::int64_t repeats = 0;     // Further launches, which must give the first one's bits.
  bool probes = false;          // For leaks, if it does not fail.
  Scrutiny scrutiny = Scrutiny::every_launch;
  CheckOptions check;
  // For one of many trials of a problem: its inputs. The values are then left to be judged
  // together.
  const Inputs* shared_inputs = nullptr;
};

struct Trial {
  Findings findings;
  std::optional<Problem> problem;     // The inputs and the first launch's outputs, if it ended.
  bool is_judged = false;             // Its values.
  std::vector<std::string> variants;  // As in an Offer.
  // The cases that the bench had run before it, as a range of its Runner's list.
  std::size_t history_start = 0, history_end = 0;
  std::vector<std::string> omissions;  // As in a Record.
  std::vector<std::string> left_out;   // Parts of the case, which are omissions if it was named.
  // From Subject::examine, which gives no problem.
  bool is_undefined = false;  // The reference rejects this size, or gives NaN.
  std::string outputs_digest, replay;
};

// Adds what the oracle found in the values to what the runner had seen.
void add_judgement(Findings judged, Findings& findings);
// Puts what the runner saw before the oracle's causes, and makes the trial a failure.
void add_faults(std::vector<Cause> faults, Findings& findings);

// For a case that the kernel took and the oracle refuses, such as one with a scale of NaN.
Findings without_answer(const Contract& contract, const BadInput& refusal);

// For the case during which the device stopped answering.
Trial lost_device(const NoDevice& error);

// Throws BadInput for a kernel that the target lacks, and NoDevice.
Trial try_case(Bench& bench, const std::string& kernel, const Case& test_case,
               const TrialOptions& options);

}  // namespace ulpwise
