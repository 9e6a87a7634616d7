#include "kernels/faults/fault.hpp"
#include "kernels/norm/arguments.hpp"

namespace ulpwise {
namespace {

void round_rstd(FaultyLaunch& l) { l.round_to_16_bits(device::row_rstd); }
void round_norm_sums(FaultyLaunch& l) { l.round_to_16_bits(Hook::running_sum); }
void add_eps_outside(FaultyLaunch& l) { l.skip(device::eps_inside_root); }
void divide_by_one_less(FaultyLaunch& l) {
  l.defect = {.site = device::variance_divisor, .plus = -1};
}
void square_before_centring(FaultyLaunch& l) { l.skip(device::centre_before_squaring); }
void drop_weight_offset(FaultyLaunch& l) { l.problem.set("weight_offset", "0"); }
void drop_projection(FaultyLaunch& l) { l.replace(device::projection, 0); }
void round_column_sums(FaultyLaunch& l) { l.round_to_16_bits(Hook::partial); }
void drop_last_rows(FaultyLaunch& l) { l.defect = {.site = device::summed_rows, .step = 4}; }

std::vector<Fault> rms_norm_faults() {
  return {
      {"rms-norm+16-bit-rstd", "bf16-rstd fp16-rstd", "rstd is rounded to 16 bits", round_rstd},
      {"rms-norm+16-bit-sum", "16-bit-sum bf16-mean-square fp16-mean-square",
       "The squares are summed in 16 bits", round_norm_sums},
      {"rms-norm+eps-outside-root", "eps-misplaced", "eps is added after the root is taken",
       add_eps_outside},
      {"rms-norm+n-minus-one", "wrong-count", "The sum of squares is divided by n - 1",
       divide_by_one_less},
      {"rms-norm+padded-count", "wrong-count", "It is divided by n rounded up to 64",
       [](FaultyLaunch& l) {
         l.defect = {.site = device::variance_divisor, .plus = 63, .step = 64};
       }},
      {"rms-norm+dropped-tail", "dropped-tail", "Entries past the last whole 8 are not summed",
       [](FaultyLaunch& l) { l.defect = {.site = Hook::length, .step = 8}; }},
      {"rms-norm+fixed-eps", "wrong-eps", "eps is always 1e-5",
       [](FaultyLaunch& l) { l.problem.set("eps", "1e-5"); }},
      {"rms-norm+rounded-before-weight", "rounded-before-weight",
       "The normalised value is rounded to x's type, as in Llama",
       [](FaultyLaunch& l) { l.round(device::before_weight, l.type_of("x")); }},
      {"rms-norm+ignored-weight-offset", "ignored-weight-offset",
       "Gemma's 1 + weight is taken for weight", drop_weight_offset},
      {"rms-norm+truncated-output", "truncated-output", "y is rounded toward zero",
       [](FaultyLaunch& l) { l.truncate(Hook::output, l.type_of("y")); }},
      {"rms-norm-backward+16-bit-rstd", "bf16-rstd fp16-rstd", "rstd is rounded to 16 bits",
       round_rstd},
      {"rms-norm-backward+constant-rstd", "gradient-of-rstd-missing",
       "dx has no term for x's part in rstd", drop_projection},
      {"rms-norm-backward+ignored-weight-offset", "ignored-weight-offset",
       "dx takes 1 + weight for weight", drop_weight_offset},
      {"rms-norm-backward+16-bit-partials",
       "bf16-partials fp16-partials 16-bit-sum bf16-gradient-of-weight",
       "dweight's parts are added in 16 bits", round_column_sums},
      {"rms-norm-backward+dropped-rows", "dropped-tail",
       "Rows past the last whole 4 are not in dweight", drop_last_rows},
  };
}

std::vector<Fault> layer_norm_faults() {
  return {
      {"layer-norm+16-bit-rstd", "bf16-rstd fp16-rstd", "rstd is rounded to 16 bits", round_rstd},
      {"layer-norm+16-bit-mean", "bf16-mean fp16-mean", "The mean is rounded to 16 bits",
       [](FaultyLaunch& l) { l.round_to_16_bits(device::row_mean); }},
      {"layer-norm+16-bit-sum", "16-bit-sum", "Both sums are held in 16 bits", round_norm_sums},
      {"layer-norm+eps-outside-root", "eps-misplaced", "eps is added after the root is taken",
       add_eps_outside},
      {"layer-norm+n-minus-one", "wrong-count", "The variance is the unbiased one",
       divide_by_one_less},
      {"layer-norm+padding-in-variance", "unmasked-padding",
       "Lanes past the row's end load 0, and add mean^2 to the variance",
       [](FaultyLaunch& l) { l.defect = {.site = Hook::length, .plus = 63, .step = 64}; }},
      {"layer-norm+one-pass-variance", "one-pass-variance", "The variance is E[x^2] - E[x]^2",
       square_before_centring},
      {"layer-norm+ignored-residual", "ignored-residual", "The residual is not passed on",
       [](FaultyLaunch& l) { l.problem.erase("residual"); }},
      {"layer-norm-backward+constant-mean", "gradient-of-mean-missing",
       "dx has no term for x's part in the mean",
       [](FaultyLaunch& l) { l.replace(device::mean_gradient, 0); }},
      {"layer-norm-backward+constant-rstd", "gradient-of-rstd-missing",
       "dx has no term for x's part in rstd", drop_projection},
      {"layer-norm-backward+one-pass-variance", "one-pass-variance",
       "The variance is E[x^2] - E[x]^2", square_before_centring},
      {"layer-norm-backward+16-bit-partials",
       "bf16-partials fp16-partials 16-bit-sum bf16-gradient-of-weight",
       "The parts of dweight and dbias are added in 16 bits", round_column_sums},
      {"layer-norm-backward+dropped-rows", "dropped-tail",
       "Rows past the last whole 4 are in neither", drop_last_rows},
  };
}

}  // namespace

Listing norm_listing() {
  return {{
              {"rms-norm", "rms-norm", "A wave for each row, with a fused residual"},
              {"layer-norm", "layer-norm", "The same, with the variance in a second pass"},
              {"rms-norm-backward", "rms-norm-backward",
               "A wave for each row, and then a lane for each column"},
              {"layer-norm-backward", "layer-norm-backward", "The same"},
          },
          joined({rms_norm_faults(), layer_norm_faults()})};
}

}  // namespace ulpwise
