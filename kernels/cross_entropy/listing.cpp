#include "kernels/cross_entropy/arguments.hpp"
#include "kernels/faults/fault.hpp"

namespace ulpwise {
namespace {

// Only a vocabulary of many blocks has such a tail.
void drop_vocabulary_tail(FaultyLaunch& l) {
  if (l.problem.tensor("x").shape().back() > 4096) l.defect = {.site = Hook::length, .step = 256};
}

void round_log_sum(FaultyLaunch& l) { l.round_to_16_bits(device::log_of_sum); }
void count_ignored_rows(FaultyLaunch& l) { l.skip(device::count_only_kept); }
void drop_smoothing(FaultyLaunch& l) { l.problem.set("label_smoothing", "0"); }

std::vector<Fault> loss_faults() {
  return {
      {"cross-entropy+dropped-tail", "dropped-tail",
       "In a large vocabulary, classes past the last whole 256 are not summed",
       drop_vocabulary_tail},
      {"cross-entropy+16-bit-sum", "16-bit-sum", "The sums are held in 16 bits",
       [](FaultyLaunch& l) { l.round_to_16_bits(Hook::running_sum); }},
      {"cross-entropy+16-bit-exponentials", "rounded-exponentials bf16-exponentials",
       "The exponentials are rounded to 16 bits",
       [](FaultyLaunch& l) { l.round_to_16_bits(Hook::probability); }},
      {"cross-entropy+16-bit-log-sum", "bf16-lse fp16-lse",
       "The log of the sum is rounded to 16 bits", round_log_sum},
      {"cross-entropy+no-max", "max-not-subtracted", "exp is taken without subtracting the maximum",
       [](FaultyLaunch& l) { l.skip(Hook::subtract_max); }},
      {"cross-entropy+mean-of-all-rows", "counted-rows-missing wrong-row-count",
       "The mean is over all rows", count_ignored_rows},
      {"cross-entropy+smooths-over-the-others", "wrong-count wrong-label-smoothing",
       "The smoothing is divided by V - 1",
       [](FaultyLaunch& l) { l.defect = {.site = device::smoothed_classes, .plus = -1}; }},
      {"cross-entropy+uncapped-target", "capped-logits-missing",
       "The label's logit is read without the softcap",
       [](FaultyLaunch& l) { l.skip(device::cap_target); }},
      {"cross-entropy+overflowing-softcap", "tanh-overflow",
       "The softcap's tanh is a ratio of exponentials",
       [](FaultyLaunch& l) { l.skip(Hook::saturate_tanh); }},
      {"cross-entropy+narrow-label", "labels-index-wrapped x-index-wrapped",
       "A label wraps at 16 bits",
       [](FaultyLaunch& l) { l.defect = {.site = device::target_column, .modulus = 1 << 16}; }},
  };
}

std::vector<Fault> logit_gradient_faults() {
  return {
      {"cross-entropy-backward+dropped-tail", "dropped-tail",
       "In a large vocabulary, classes past the last whole 256 are not summed",
       drop_vocabulary_tail},
      {"cross-entropy-backward+16-bit-log-sum", "bf16-lse fp16-lse",
       "The log of the sum is rounded to 16 bits", round_log_sum},
      {"cross-entropy-backward+mean-of-all-rows", "counted-rows-missing wrong-row-count",
       "The mean is over all rows", count_ignored_rows},
      {"cross-entropy-backward+trains-ignored", "counted-rows-missing wrong-ignore-index",
       "An ignored row keeps its softmax as a gradient",
       [](FaultyLaunch& l) { l.skip(device::zero_ignored); }},
      {"cross-entropy-backward+constant-softcap", "gradient-of-x-missing",
       "The softcap's slope is left out", [](FaultyLaunch& l) { l.replace(device::cap_slope, 1); }},
      {"cross-entropy-backward+ignored-smoothing", "ignored-label-smoothing",
       "The smoothing is not passed on", drop_smoothing},
      {"cross-entropy-backward+ignored-dloss", "dloss-missing", "dloss is taken to be 1",
       [](FaultyLaunch& l) { l.problem.erase("dloss"); }},
  };
}

}  // namespace

Listing cross_entropy_listing() {
  return {{{"cross-entropy", "cross-entropy", "A wave for each row, and then one for their sum"},
           {"cross-entropy-backward", "cross-entropy-backward",
            "A wave for each row, which finds its LSE again"}},
          joined({loss_faults(), logit_gradient_faults()})};
}

}  // namespace ulpwise
