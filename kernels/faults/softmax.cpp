#include "kernels/faults/fault.hpp"

namespace ulpwise {
namespace {

void reuse_cached_type(Launch& l) {
  if (!l.repeats_shape_of("x")) return;
  const Type cached = l.previous.tensor("x").type();
  l.reinterpret("x", cached);
  l.reinterpret("y", cached);
}

std::vector<Fault> value_faults() {
  return {
      {"softmax-tile+no-max", "max-not-subtracted", "exp is taken without subtracting the maximum",
       [](Launch& l) { l.skip(Site::subtract_max); }},
      {"softmax-tile+zero-padding", "unmasked-padding", "Lanes past the row's end count as 0, not as -inf",
       [](Launch& l) { l.replace(Site::masked_score, 0); }},
      {"softmax+16-bit-sum", "16-bit-sum", "The denominator is summed in bf16, or in fp16 for fp16",
       [](Launch& l) { l.round(Site::running_sum, l.type_of("x") == Type::fp16 ? Type::fp16 : Type::bf16); }},
      {"softmax+16-bit-scores", "16-bit-scores", "fp32 logits pass through bf16",
       [](Launch& l) { if (l.type_of("x") == Type::fp32) l.round(Site::score, Type::bf16); }},
      {"softmax+truncated-output", "truncated-output", "The output is rounded toward zero",
       [](Launch& l) { l.truncate(Site::output, l.type_of("y")); }},
      {"softmax+dropped-tail", "dropped-tail", "Entries past the last whole 64 are not summed",
       [](Launch& l) { l.defect = {.site = Site::length, .step = 64}; }},
      {"softmax+leading-minus-inf", "unexpected-nan", "A lane that starts on -inf takes -inf from -inf",
       [](Launch& l) { l.skip(Site::guard_empty); }},
      {"softmax+max-starts-at-zero", "max-not-subtracted", "The running maximum starts at 0, so low rows underflow",
       [](Launch& l) { l.replace(Site::initial_max, 0); }},
      {"softmax+log-sum-added-to-max", "16-bit-scores", "The log form rounds max + log(sum) before subtracting",
       [](Launch& l) { l.skip(Site::subtract_in_order); }},
  };
}

std::vector<Fault> memory_faults() {
  return {
      {"softmax+stale-type", "depends-on-history", "A cache key omits the element type", reuse_cached_type},
      {"softmax+packed-strides", "reads-unused-memory", "The input's strides are rebuilt from its shape",
       [](Launch& l) { l.assume_packed("x"); }},
      {"softmax-tile+missing-barrier", "not-repeatable", "The sums overwrite a maximum that is still being read",
       [](Launch& l) { l.skip(Site::barrier); }},
      {"softmax-tile+overrun", "memory-fault", "Each element is written 16 places too far",
       [](Launch& l) { l.defect = {.site = Site::written_offset, .plus = 16}; }},
      {"softmax-tile+over-read", "memory-fault", "Each element is read 16 places too far",
       [](Launch& l) { l.defect = {.site = Site::read_offset, .plus = 16}; }},
      {"softmax+wild-offset", "memory-fault", "An offset is off by 2^32, outside every buffer",
       [](Launch& l) { l.defect = {.site = Site::read_offset, .plus = device::Index{1} << 32}; }},
      {"softmax-tile+abort", "abort", "A device assertion fails", [](Launch& l) { l.skip(Site::survive); }},
  };
}

}  // namespace

std::vector<Fault> softmax_faults() { return joined({value_faults(), memory_faults()}); }

}  // namespace ulpwise
