// Judges what a kernel left in a file.
#pragma once

#include <ulpwise/oracle.hpp>

#include "cases/files/capture.hpp"
#include "reports/record.hpp"

namespace ulpwise {

// `label` names the kernel where the capture does not. `gate` is as gate_in() gives it. `expected`
// is of the same inputs. Throws BadInput.
Record judge_capture(const Capture& capture, const std::string& label, const CheckOptions& options,
                     const std::string& gate, const Expected* expected = nullptr);

// Of the bits of a resolved problem's outputs. Empty if they are on a GPU, where they stay.
std::string digest_of_outputs(const Problem& problem);

// Writes a failure's capture. Its name starts with the kernel and the id, and ends in a digest of
// its content, so that it never replaces another. Throws BadInput.
std::filesystem::path save_failure(const std::filesystem::path& folder, const CaseName& name,
                                   const Capture& capture);

}  // namespace ulpwise
