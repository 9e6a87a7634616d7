#include "kernels/faults/fault.hpp"

namespace ulpwise {
namespace {

void reuse_cached_type(FaultyLaunch& l) {
  if (!l.repeats_shape_of("x")) return;
  const Type cached = l.previous.tensor("x").type();
  l.reinterpret("x", cached);
  l.reinterpret("y", cached);
}

std::vector<Fault> value_faults() {
  return {
      {"softmax-tile+no-max", "max-not-subtracted", "exp is taken without subtracting the maximum",
       [](FaultyLaunch& l) { l.skip(Hook::subtract_max); }},
      {"softmax-tile+zero-padding", "unmasked-padding",
       "Lanes past the row's end count as 0, not as -inf",
       [](FaultyLaunch& l) { l.replace(Hook::masked_score, 0); }},
      {"softmax+16-bit-sum", "16-bit-sum", "The denominator is summed in bf16, or in fp16 for fp16",
       [](FaultyLaunch& l) { l.round_to_16_bits(Hook::running_sum); }},
      {"softmax+16-bit-scores", "16-bit-scores element-type", "fp32 logits pass through bf16",
       [](FaultyLaunch& l) {
         if (l.type_of("x") == Type::fp32) l.round(Hook::score, Type::bf16);
       }},
      {"softmax+truncated-output", "truncated-output", "The output is rounded toward zero",
       [](FaultyLaunch& l) { l.truncate(Hook::output, l.type_of("y")); }},
      {"softmax+dropped-tail", "dropped-tail", "Entries past the last whole 64 are not summed",
       [](FaultyLaunch& l) { l.defect = {.site = Hook::length, .step = 64}; }},
      {"softmax+leading-minus-inf", "hidden-tile x-not-finite",
       "A lane that starts on -inf takes -inf from -inf",
       [](FaultyLaunch& l) { l.skip(Hook::guard_empty); }},
      {"softmax+max-starts-at-zero", "finite-initial-maximum",
       "The running maximum starts at 0, so low rows underflow",
       [](FaultyLaunch& l) { l.replace(Hook::initial_max, 0); }},
      {"softmax+log-sum-added-to-max", "cancellation",
       "The log form rounds max + log(sum) before subtracting",
       [](FaultyLaunch& l) { l.skip(Hook::subtract_in_order); }},
  };
}

std::vector<Fault> memory_faults() {
  return {
      {"softmax+stale-type", "depends-on-history", "A cache key omits the element type",
       reuse_cached_type},
      {"softmax+packed-strides", "reads-unused-memory",
       "The input's strides are rebuilt from its shape",
       [](FaultyLaunch& l) { l.assume_packed("x"); }},
      {"softmax-tile+missing-barrier", "not-repeatable",
       "The sums overwrite a maximum that is still being read",
       [](FaultyLaunch& l) { l.skip(Hook::barrier); }},
      {"softmax-tile+overrun", "memory-fault", "Each element is written 16 places too far",
       [](FaultyLaunch& l) { l.defect = {.site = Hook::written_offset, .plus = 16}; }},
      {"softmax-tile+over-read", "memory-fault", "Each element is read 16 places too far",
       [](FaultyLaunch& l) { l.defect = {.site = Hook::read_offset, .plus = 16}; }},
      {"softmax+wild-offset", "memory-fault", "An offset is off by 2^32, outside every buffer",
       [](FaultyLaunch& l) {
         l.defect = {.site = Hook::read_offset, .plus = device::Index{1} << 32};
       }},
      {"softmax-tile+abort", "abort", "A device assertion fails",
       [](FaultyLaunch& l) { l.skip(Hook::survive); }},
  };
}

std::vector<Fault> softmax_backward_faults() {
  return {
      {"softmax-backward+16-bit-sum", "16-bit-sum bf16-row-sum fp16-row-sum",
       "The row's sum is held in 16 bits",
       [](FaultyLaunch& l) { l.round_to_16_bits(Hook::running_sum); }},
      {"softmax-backward+dropped-tail", "dropped-tail",
       "Entries past the last whole 64 are not summed",
       [](FaultyLaunch& l) { l.defect = {.site = Hook::length, .step = 64}; }},
      {"softmax-backward+plain-for-log", "softmax-form", "The log form is taken for the plain one",
       [](FaultyLaunch& l) { l.problem.set("log", "false"); }},
      {"softmax-backward+truncated-output", "truncated-output", "dx is rounded toward zero",
       [](FaultyLaunch& l) { l.truncate(Hook::output, l.type_of("dx")); }},
      {"softmax-backward+packed-strides", "reads-unused-memory",
       "dy's strides are rebuilt from its shape", [](FaultyLaunch& l) { l.assume_packed("dy"); }},
  };
}

}  // namespace

Listing softmax_listing() {
  return {{
              {"softmax-tile", "softmax",
               "256 threads on a tile of rows up to 256 wide, with LDS trees"},
              {"softmax", "softmax", "Online softmax, for rows of any length"},
              {"softmax-backward", "softmax-backward", "A wave for each row"},
          },
          joined({value_faults(), memory_faults(), softmax_backward_faults()})};
}

}  // namespace ulpwise
