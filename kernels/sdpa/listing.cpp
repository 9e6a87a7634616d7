#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/faults/fault.hpp"
#include "kernels/sdpa/backward_arguments.hpp"
#include "kernels/views.hpp"

namespace ulpwise {
namespace {

using device::Index;

Index heads_of(const FaultyLaunch& l, std::string_view name) {
  const Tensor& tensor = l.problem.tensor(name);
  return extent_of(tensor, tensor.rank() == 3 || l.problem.text("layout") == "bshd" ? -2 : -3);
}

void move_window(FaultyLaunch& l, const std::string& key, int keys) {
  if (l.problem.has(key)) l.problem.set(key, std::to_string(l.problem.integer(key) + keys));
}

void prescale_q(FaultyLaunch& l) {
  l.round(Hook::query, l.type_of("q"), l.problem.number("scale") * std::numbers::log2e);
  l.problem.set("scale", std::numbers::ln2);
}

void read_unused_slots(FaultyLaunch& l) {
  const Tensor& v = l.problem.tensor("v");
  if (v.rank() != 4) return;
  // To the end of the sequence's last page, or of its row in a dense cache.
  const Index slots = std::max<Index>(v.shape()[l.problem.text("layout") == "bshd" ? 1 : 2], 1);
  l.defect = {.site = Hook::value_rows, .plus = slots - 1, .step = slots};
}

// h * group mod heads, divided by group, is h mod kv_heads.
void interleave_heads(FaultyLaunch& l) {
  const Index heads = heads_of(l, "q");
  l.defect = {
      .site = Hook::head, .times = heads / std::max<Index>(heads_of(l, "k"), 1), .modulus = heads};
}

std::vector<Fault> precision_faults() {
  return {
      {"attention+prescaled-q", "prescaled-q",
       "Q times scale * log2(e) is rounded to the input type", prescale_q},
      {"attention+16-bit-scores", "16-bit-scores", "Scores are rounded to the input type",
       [](FaultyLaunch& l) { l.round(Hook::score, l.type_of("q")); }},
      {"attention+16-bit-scale", "16-bit-scale", "The scale is passed in the input type",
       [](FaultyLaunch& l) {
         l.problem.set("scale", round_to(l.type_of("q"), l.problem.number("scale")));
       }},
      {"attention+16-bit-sum", "16-bit-sum", "The denominator is summed in the input type",
       [](FaultyLaunch& l) { l.round(Hook::running_sum, l.type_of("q")); }},
      {"attention+fp16-accumulator", "fp16-accumulator", "P V is accumulated in fp16",
       [](FaultyLaunch& l) { l.round(Hook::accumulator, Type::fp16); }},
      {"attention+bf16-accumulator", "bf16-accumulator", "P V is accumulated in bf16",
       [](FaultyLaunch& l) { l.round(Hook::accumulator, Type::bf16); }},
      {"attention+truncated-probabilities", "truncated-probabilities", "P is rounded toward zero",
       [](FaultyLaunch& l) { l.truncate(Hook::probability, l.type_of("q")); }},
      {"attention+fp8-probabilities", "fp8-probabilities",
       "P is rounded to e4m3, and underflows in the numerator alone",
       [](FaultyLaunch& l) { l.round(Hook::probability, Type::e4m3); }},
      {"attention+truncated-output", "truncated-output", "O is rounded toward zero",
       [](FaultyLaunch& l) { l.truncate(Hook::output, l.type_of("o")); }},
      {"attention-decode+bf16-partials", "bf16-partials", "Each split's output is stored in bf16",
       [](FaultyLaunch& l) { l.round(Hook::partial, Type::bf16); }},
      {"attention+missed-rescale", "missed-rescale",
       "A new maximum rescales the denominator but not O",
       [](FaultyLaunch& l) { l.replace(Hook::rescale, 1); }},
      {"attention+finite-initial-max", "finite-initial-maximum",
       "The running maximum starts at -5e4, so lower rows underflow to zero",
       [](FaultyLaunch& l) { l.replace(Hook::initial_max, -5e4F); }},
      {"attention-persistent+max-starts-at-1e30", "finite-initial-maximum",
       "It starts at -1e30, which is still above some bf16 scores",
       [](FaultyLaunch& l) { l.replace(Hook::initial_max, -1e30F); }},
      {"attention+overflowing-softcap", "tanh-overflow",
       "The softcap's tanh is a ratio of exponentials",
       [](FaultyLaunch& l) { l.skip(Hook::saturate_tanh); }},
  };
}

std::vector<Fault> mask_faults() {
  return {
      {"attention+inexact-sentinel", "hidden-tile fma-residue",
       "Masked scores are -1e30, whose product with the scale leaves a huge residue",
       [](FaultyLaunch& l) { l.replace(Hook::masked_score, -1e30F); }},
      {"attention+small-sentinel", "mask-ignored wrong-masked-score",
       "Masked scores are -2^32, which a tiny scale brings back among the real ones",
       [](FaultyLaunch& l) { l.replace(Hook::masked_score, -0x1p32F); }},
      {"attention+empty-row-averages-v", "empty-rows",
       "A row with no visible key keeps the weights of its masked ones",
       [](FaultyLaunch& l) { l.skip(Hook::discard_masked); }},
      {"attention-persistent+empty-row-nan", "empty-rows",
       "A row with no visible key divides 0 by 0",
       [](FaultyLaunch& l) { l.skip(Hook::guard_empty); }},
      {"attention-persistent+masked-before-scale", "visible-keys-misplaced",
       "The scale multiplies the -inf of masked scores and of a tile's padding",
       [](FaultyLaunch& l) {
         l.replace(Hook::masked_score, -INFINITY * l.problem.number("scale"));
       }},
      {"attention+top-left-only", "mask-alignment", "Top-left is served for bottom-right",
       [](FaultyLaunch& l) { l.problem.set("align", "top-left"); }},
      {"attention+window-one-short", "window-edge", "The left window counts the diagonal",
       [](FaultyLaunch& l) { move_window(l, "window_left", -1); }},
      {"attention-persistent+sees-next-key", "window-edge", "The right window is one key too wide",
       [](FaultyLaunch& l) { move_window(l, "window_right", 1); }},
      {"attention+ignored-mask", "mask-ignored", "The boolean mask is not passed on",
       [](FaultyLaunch& l) { l.problem.erase("mask"); }},
      {"attention+cap-after-mask", "visible-keys-misplaced unmasked-padding",
       "Softcap turns a masked -inf into -softcap",
       [](FaultyLaunch& l) {
         if (l.problem.has("softcap")) l.replace(Hook::masked_score, -l.problem.number("softcap"));
       }},
      {"attention+dropped-tail", "dropped-tail", "Keys past the last whole step are dropped",
       [](FaultyLaunch& l) { l.defect = {.site = Hook::length, .step = 32}; }},
      {"attention-decode+reads-unused-slots", "reads-unused-memory",
       "V is loaded past the sequence's length, and 0 * NaN is NaN", read_unused_slots},
  };
}

std::vector<Fault> argument_faults() {
  return {
      {"attention+default-scale", "wrong-scale", "The scale is always 1/sqrt(D)",
       [](FaultyLaunch& l) {
         l.problem.set("scale", 1 / std::sqrt(extent_of(l.problem.tensor("q"), -1)));
       }},
      {"attention+stale-scale", "depends-on-history", "A cache key omits the scale",
       [](FaultyLaunch& l) {
         if (l.repeats_shape_of("q")) l.problem.set("scale", l.previous.text("scale"));
       }},
      {"attention+interleaved-heads", "head-mapping", "Query head h reads KV head h mod Hkv",
       interleave_heads},
      {"attention+local-slopes", "alibi-slopes-index-wrapped",
       "The second half of the heads reuses the first's slopes",
       [](FaultyLaunch& l) {
         l.defect = {.site = Hook::slope, .modulus = (heads_of(l, "q") + 1) / 2};
       }},
      {"attention+base-2-lse", "lse-base", "LSE is left in base 2",
       [](FaultyLaunch& l) { l.problem.set("lse_base", "2"); }},
      {"attention+ignored-sinks", "ignored-sinks", "The sinks are not passed on",
       [](FaultyLaunch& l) { l.problem.erase("sinks"); }},
      {"attention-persistent+ignored-softcap", "ignored-softcap", "The softcap is not passed on",
       [](FaultyLaunch& l) { l.problem.erase("softcap"); }},
      {"attention-decode+ignored-k-descale", "ignored-k-descale", "K's descale is not passed on",
       [](FaultyLaunch& l) { l.problem.erase("k_descale"); }},
      {"attention-decode+swapped-token-scales", "swapped-inputs",
       "The scales of K and V change places",
       [](FaultyLaunch& l) {
         if (l.problem.has("k_scale") && l.problem.has("v_scale")) l.swap("k_scale", "v_scale");
       }},
      {"attention-decode+wrong-fp8-flavour", "fp8-flavour", "An OCP cache is read as FNUZ, or back",
       [](FaultyLaunch& l) {
         l.confuse_fp8_flavour("k");
         l.confuse_fp8_flavour("v");
       }},
      {"attention+packed-v-strides", "reads-unused-memory",
       "V's strides are rebuilt from its shape", [](FaultyLaunch& l) { l.assume_packed("v"); }},
      {"attention-decode+narrow-page-offset", "reads-unused-memory",
       "A page's offset wraps at 16 bits",
       [](FaultyLaunch& l) { l.defect = {.site = Hook::page_offset, .modulus = 1 << 16}; }},
      {"attention+dropout-not-rescaled", "dropout-rescale-missing",
       "What dropout keeps is not divided by 1 - p",
       [](FaultyLaunch& l) { l.problem.set("dropout", "0"); }},
      {"attention+narrow-bias-column", "bias-index-wrapped",
       "The bias's column index wraps at 16 bits",
       [](FaultyLaunch& l) { l.defect = {.site = Hook::bias_column, .modulus = 1 << 16}; }},
  };
}

std::vector<Fault> merge_faults() {
  return {
      {"attention-decode+empty-merge-nan", "empty-rows",
       "Merging empty splits takes -inf from -inf",
       [](FaultyLaunch& l) { l.skip(Hook::guard_empty_merge); }},
      {"attention-decode+unwritten-splits", "reads-unused-memory",
       "A split outside the window writes nothing, and the merge reads its scratch",
       [](FaultyLaunch& l) { l.skip(Hook::write_empty_split); }},
      {"attention-decode+base-2-merge", "lse-base", "Base-2 LSEs are fed to a base-e merge",
       [](FaultyLaunch& l) {
         l.round(Hook::merge_exponent, Type::fp32, std::numbers::log2e_v<float>);
       }},
      {"attention-decode+sink-in-every-split", "sink-doubled", "Every split counts the sink",
       [](FaultyLaunch& l) { l.skip(Hook::count_sink_once); }},
  };
}

std::vector<Fault> backward_precision_faults() {
  namespace at = device::backward;
  return {
      {"attention-backward+prescaled-k", "prescaled-k",
       "K times scale * log2(e) is rounded to the input type",
       [](FaultyLaunch& l) { l.skip(at::leave_k_unscaled); }},
      {"attention-backward+16-bit-lse", "bf16-lse fp16-lse", "The LSE is saved in the input type",
       [](FaultyLaunch& l) { l.round_to_16_bits(at::lse); }},
      {"attention-backward+16-bit-delta", "bf16-delta fp16-delta",
       "delta is stored in the input type", [](FaultyLaunch& l) { l.round_to_16_bits(at::delta); }},
      {"attention-backward+16-bit-dp", "bf16-dp fp16-dp", "dP is rounded to the input type",
       [](FaultyLaunch& l) { l.round_to_16_bits(at::dp); }},
      {"attention-backward+truncated-ds", "truncated-ds", "dS is rounded toward zero",
       [](FaultyLaunch& l) { l.truncate(at::ds, l.type_of("q")); }},
      {"attention-backward+truncated-p", "truncated-rebuilt-probabilities",
       "P is rounded toward zero for dV",
       [](FaultyLaunch& l) { l.truncate(Hook::probability, l.type_of("q")); }},
      {"attention-backward+truncated-output", "truncated-output",
       "The gradients are rounded toward zero",
       [](FaultyLaunch& l) { l.truncate(Hook::output, l.type_of("q")); }},
      {"attention-backward-deterministic+16-bit-atomics",
       "16-bit-atomics bf16-accumulator fp16-accumulator",
       "dQ is rounded to the input type after each tile of keys",
       [](FaultyLaunch& l) { l.round_to_16_bits(at::dq_sum); }},
  };
}

std::vector<Fault> backward_logic_faults() {
  namespace at = device::backward;
  return {
      {"attention-backward+delta-of-wrong-rows", "delta-index-wrapped",
       "Every tile reads the first tile's deltas",
       [](FaultyLaunch& l) { l.defect = {.site = at::delta_row, .modulus = 32}; }},
      {"attention-backward+no-delta", "delta-missing", "dS is P dP",
       [](FaultyLaunch& l) { l.replace(at::delta, 0); }},
      {"attention-backward+dp-over-d", "dropped-tail", "dP is summed over D, though Dv is larger",
       [](FaultyLaunch& l) {
         l.defect = {.site = at::dp_depth, .most = extent_of(l.problem.tensor("q"), -1)};
       }},
      {"attention-backward+unscaled-dk", "wrong-scale", "dK lacks the scale",
       [](FaultyLaunch& l) { l.replace(at::dk_scale, 1); }},
      {"attention-backward+dk-scaled-twice", "wrong-scale", "dK has the scale twice",
       [](FaultyLaunch& l) { l.round(at::dk_scale, Type::fp32, l.problem.number("scale")); }},
      {"attention-backward-deterministic+unscaled-dq", "wrong-scale", "dQ lacks the scale",
       [](FaultyLaunch& l) { l.replace(at::dq_scale, 1); }},
      {"attention-backward+base-2-lse", "lse-base lse-factor",
       "A base-2 LSE is taken for a natural one",
       [](FaultyLaunch& l) { l.round(at::lse, Type::fp32, std::numbers::log2e_v<float>); }},
      {"attention-backward+dropped-queries", "dropped-tail",
       "Queries past the last whole tile are dropped",
       [](FaultyLaunch& l) { l.defect = {.site = at::queries, .step = 32}; }},
      {"attention-backward+overwritten-heads", "dropped-iteration",
       "dK and dV hold the last query head of a group, not the sum",
       [](FaultyLaunch& l) { l.skip(at::sum_heads); }},
      {"attention-backward+overflowing-padding", "unmasked-padding",
       "A tile's padding scores 0, so exp(0 - LSE) overflows and meets a zero K",
       [](FaultyLaunch& l) { l.skip(at::mask_padding); }},
      {"attention-backward+empty-row-nan", "empty-rows",
       "A row with no visible key takes -inf from -inf",
       [](FaultyLaunch& l) { l.skip(Hook::guard_empty); }},
      {"attention-backward+uncleared-dq", "reads-unused-memory stale-workspace",
       "The atomics add to whatever the scratch held",
       [](FaultyLaunch& l) { l.skip(Hook::clear_sums); }},
      {"attention-backward+unwritten-slots", "never-written", "Unused slots get no zeros",
       [](FaultyLaunch& l) { l.skip(at::clear_unused); }},
      {"attention-backward+no-softcap-slope", "softcap-slope-missing",
       "dS lacks the softcap's 1 - tanh^2", [](FaultyLaunch& l) { l.skip(at::softcap_slope); }},
      {"attention-backward+another-dropout-mask", "keep-index-wrapped",
       "Every tile of keys replays the first tile's random numbers",
       [](FaultyLaunch& l) { l.defect = {.site = at::keep_column, .modulus = 32}; }},
      {"attention-backward+dropout-not-rescaled", "dropout-rescale-missing",
       "dP and dV are not divided by 1 - p", [](FaultyLaunch& l) { l.replace(at::rescale, 1); }},
      {"attention-backward+undropped-dp", "keep-missing", "The dropout mask reaches P but not dP",
       [](FaultyLaunch& l) { l.skip(at::drop_dp); }},
      {"attention-backward+scaled-dbias", "dbias-holds-rounded-ds",
       "dbias has the scale, as dQ does",
       [](FaultyLaunch& l) { l.round(at::dbias, Type::fp32, l.problem.number("scale")); }},
      {"attention-backward+negated-dsinks", "dsinks-sign sink-probability-sign",
       "dsinks has the wrong sign", [](FaultyLaunch& l) { l.round(at::dsinks, Type::fp32, -1); }},
  };
}

}  // namespace

Listing sdpa_listing() {
  return {
      {
          {"attention", "sdpa", "Row max on raw scores, with the scale folded into the exp2's FMA"},
          {"attention-persistent", "sdpa", "A persistent grid, with each fp32 score scaled"},
          {"attention-decode", "sdpa", "Split-KV, with a merge kernel"},
          {"attention-backward", "sdpa-backward",
           "A workgroup holds keys, with fp32 atomics for dQ"},
          {"attention-backward-deterministic", "sdpa-backward", "dQ has a pass of its own"},
      },
      joined({precision_faults(), mask_faults(), argument_faults(), merge_faults(),
              backward_precision_faults(), backward_logic_faults()})};
}

}  // namespace ulpwise
