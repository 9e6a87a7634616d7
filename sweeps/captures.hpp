// Judges what a kernel left in a file.
#pragma once

#include <ulpwise/oracle.hpp>

#include "cases/files/capture.hpp"
#include "reports/record.hpp"

namespace ulpwise {

// `label` names the kernel where the capture does not. Throws BadInput.
Record judge_capture(const Capture& capture, const std::string& label, const CheckOptions& options);

}  // namespace ulpwise
