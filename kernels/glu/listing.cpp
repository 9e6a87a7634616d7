#include "kernels/faults/fault.hpp"
#include "kernels/glu/arguments.hpp"

namespace ulpwise {
namespace {

void serve_erf_gate(FaultyLaunch& l) {
  if (l.problem.text("activation") == "gelu-tanh") l.problem.set("activation", "gelu-erf");
}

// To x's own type would be sound.
void round_gate_to_bf16(FaultyLaunch& l) { l.round(device::activated, Type::bf16); }

}  // namespace

Listing glu_listing() {
  return {
      {{"glu", "glu", "Five activations, in fp32"}, {"glu-backward", "glu-backward", "The same"}},
      {
          {"glu+erf-for-tanh", "gelu-form", "The erf GELU is served for the tanh form",
           serve_erf_gate},
          {"glu+overflowing-gelu", "sigmoid-overflow", "GELU's tanh is a ratio of exponentials",
           [](FaultyLaunch& l) { l.skip(Hook::saturate_tanh); }},
          {"glu+swapped-halves", "swapped-inputs", "up is activated, and not x",
           [](FaultyLaunch& l) { l.swap("x", "up"); }},
          {"glu+bf16-activation", "bf16-activation",
           "The activation passes through bf16, whatever x's type", round_gate_to_bf16},
          {"glu+truncated-output", "truncated-output", "y is rounded toward zero",
           [](FaultyLaunch& l) { l.truncate(Hook::output, l.type_of("y")); }},
          {"glu+unwritten-tail", "never-written", "Entries past the last whole 8 are left out",
           [](FaultyLaunch& l) { l.defect = {.site = Hook::length, .step = 8}; }},
          {"glu+packed-strides", "reads-unused-memory", "up's strides are rebuilt from its shape",
           [](FaultyLaunch& l) { l.assume_packed("up"); }},
          {"glu-backward+erf-for-tanh", "gelu-form", "The erf GELU is served for the tanh form",
           serve_erf_gate},
          {"glu-backward+constant-sigmoid", "x-missing",
           "SiLU's slope is taken as the sigmoid alone",
           [](FaultyLaunch& l) {
             if (l.problem.text("activation") == "silu") l.replace(device::sigmoid_slope, 0);
           }},
          {"glu-backward+swapped-gradients", "dx-holds-gradient-of-up", "dx and dup change places",
           [](FaultyLaunch& l) { l.swap("dx", "dup"); }},
          {"glu-backward+bf16-activation", "bf16-activation",
           "The activation passes through bf16, whatever x's type", round_gate_to_bf16},
      }};
}

}  // namespace ulpwise
