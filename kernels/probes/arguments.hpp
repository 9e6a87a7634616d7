#pragma once

#include "device/machine.hpp"
#include "kernels/probes/probe.hpp"
#include "kernels/tensors/view.hpp"

namespace ulpwise::device {

struct ProbeArguments {
  Probe probe;
  View in, out;
  Index rows, columns;
  // Zeros, of two counters and then a flag for each row; and after them a word for each element.
  unsigned* workspace;
  unsigned* stalled;

  constexpr Index zeroed_words() const { return 2 + rows; }
};

void launch_probe(const ProbeArguments& arguments, const Machine& machine, void* stream);

}  // namespace ulpwise::device
