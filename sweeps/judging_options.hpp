// Reads the options that every front end has, from their text. All throw BadInput.
#pragma once

#include "sweeps/runner/runner.hpp"
#include "sweeps/runs/ledger.hpp"

namespace ulpwise {

Precision precision_in(const Keys& options, std::string_view name);
// `gpu` is one that holds tensors, if any does.
CheckOptions check_options_in(const Keys& options, std::shared_ptr<Gpu> gpu = {});
// Empty if none is chosen.
std::string gate_in(const Keys& options);
// From `profile`, `contract` and `arch`.
Contract contract_in(const Keys& options);
// Makes the folder for saved failures too.
RunnerOptions runner_options_in(const Keys& options);
// Reads the baseline too. `shared_baseline` is a test runner's, for all of its runs.
LedgerOptions ledger_options_in(const Keys& options);

}  // namespace ulpwise
