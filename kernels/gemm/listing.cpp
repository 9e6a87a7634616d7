#include "kernels/faults/fault.hpp"
#include "kernels/gemm/arguments.hpp"
#include "kernels/settings.hpp"

namespace ulpwise {
namespace {

bool is_persistent(const FaultyLaunch& l) {
  const std::string schedule = chosen(l.settings, "schedule");
  return schedule == "persistent" || schedule == "stream-k";
}

bool is_gradient(const FaultyLaunch& l) { return l.problem.text("activation").starts_with('d'); }

void swap_gelu_form(FaultyLaunch& l) {
  const std::string activation = l.problem.text("activation");
  if (activation.ends_with("-tanh"))
    l.problem.set("activation", activation.substr(0, activation.size() - 4) + "erf");
}

std::vector<Fault> rounding_faults() {
  return {
      {"gemm+fp16-accumulator", "fp16-accumulator", "The running sums are held in fp16",
       [](FaultyLaunch& l) { l.round(Hook::accumulator, Type::fp16); }},
      {"gemm+bf16-partials", "bf16-partials", "Partial sums cross the workspace in bf16",
       [](FaultyLaunch& l) { l.round(Hook::partial, Type::bf16); }},
      {"gemm+fp16-partials", "fp16-partials", "Partial sums cross the workspace in fp16",
       [](FaultyLaunch& l) { l.round(Hook::partial, Type::fp16); }},
      {"gemm+truncated-output", "truncated-output", "D is rounded toward zero",
       [](FaultyLaunch& l) { l.truncate(Hook::output, l.type_of("d")); }},
      {"gemm+tf32", "tf32", "fp32 operands lose their low 13 bits",
       [](FaultyLaunch& l) { l.defect = {.site = Hook::operand, .dropped_bits = 13}; }},
      {"gemm+flush-subnormals", "flush-subnormals", "Subnormal operands become zero",
       [](FaultyLaunch& l) {
         l.defect = {Hook::operand, Defect::Effect::flush, 1, l.type_of("a")};
       }},
      {"gemm+wrong-fp8-flavour", "fp8-flavour", "OCP operands are read as FNUZ, or back",
       [](FaultyLaunch& l) {
         l.confuse_fp8_flavour("a");
         l.confuse_fp8_flavour("b");
       }},
  };
}

std::vector<Fault> epilogue_faults() {
  return {
      {"gemm+erf-for-tanh", "gelu-form", "The erf GELU is served for the tanh form",
       swap_gelu_form},
      {"gemm+overflowing-gelu", "sigmoid-overflow", "GELU's tanh is a ratio of exponentials",
       [](FaultyLaunch& l) { l.skip(Hook::saturate_tanh); }},
      {"gemm+sum-narrowed-before-scale", "fp16-product product-overflow",
       "For an fp16 D, the sum becomes fp16 before alpha and the scales multiply it",
       [](FaultyLaunch& l) {
         if (l.type_of("d") == Type::fp16) l.round(Hook::finished_sum, Type::fp16);
       }},
      {"gemm+aux-not-written", "never-written", "Persistent and Stream-K kernels do not write E",
       [](FaultyLaunch& l) {
         if (is_persistent(l) && !is_gradient(l)) l.skip(Hook::aux);
       }},
      {"gemm+aux-not-read", "aux-not-read", "They do not read E back for a gradient",
       [](FaultyLaunch& l) {
         if (is_persistent(l) && is_gradient(l)) l.skip(Hook::aux);
       }},
      {"gemm+aux-after-activation", "aux-after-activation", "E is stored after the activation",
       [](FaultyLaunch& l) { l.skip(Hook::activation_last); }},
      {"gemm+reads-c-at-beta-zero", "reads-unused-memory", "C is multiplied by a beta of 0",
       [](FaultyLaunch& l) { l.skip(Hook::skip_unused_c); }},
      {"gemm+ignored-b-scale", "ignored-b-scale", "B's scale is not passed on",
       [](FaultyLaunch& l) { l.problem.erase("b_scale"); }},
      {"gemm+tile-local-scale", "a-scale-index-wrapped",
       "A's vector scale is indexed within the tile",
       [](FaultyLaunch& l) { l.defect = {.site = Hook::scale_index, .modulus = 32}; }},
      {"gemm+wrong-bias-axis", "bias-axis", "The bias of a square D runs along the other axis",
       [](FaultyLaunch& l) {
         const Shape& d = l.problem.tensor("d").shape();
         if (d.back() == d.end()[-2])
           l.problem.set("bias_axis", l.problem.text("bias_axis") == "m" ? "n" : "m");
       }},
      {"gemm+dropped-tail", "dropped-tail", "K is rounded down to a multiple of 16",
       [](FaultyLaunch& l) { l.defect = {.site = Hook::length, .step = 16}; }},
      {"gemm+wrapped-row", "never-written", "The row index of the store wraps at 64",
       [](FaultyLaunch& l) { l.defect = {.site = Hook::written_row, .modulus = 64}; }},
  };
}

std::vector<Fault> reduction_faults() {
  return {
      {"gemm+dropped-iteration", "dropped-iteration",
       "A range that joins a tile starts one iteration late",
       [](FaultyLaunch& l) { l.defect = {.site = Hook::first_iteration, .plus = 1}; }},
      {"gemm+doubled-iteration", "doubled-iteration", "It starts one iteration early",
       [](FaultyLaunch& l) { l.defect = {.site = Hook::first_iteration, .plus = -1}; }},
      {"gemm+shared-tile-bias-missing", "bias-missing", "The fix-up path has no bias",
       [](FaultyLaunch& l) { l.replace(Hook::shared_tile_bias, 0); }},
      {"gemm+shared-tile-bias-doubled", "bias-doubled",
       "Two parts of a shared tile each add the bias",
       [](FaultyLaunch& l) { l.round(Hook::shared_tile_bias, Type::fp32, 2); }},
      {"gemm+two-contributors", "dropped-iteration", "The linear fix-up adds at most two parts",
       [](FaultyLaunch& l) { l.defect = {.site = Hook::contributors, .most = 2}; }},
      {"gemm+partial-batch-repeated", "a-index-wrapped",
       "A partial tile's lower half is read from its upper",
       [](FaultyLaunch& l) { l.defect = {.site = Hook::partial_slot, .modulus = 512}; }},
      {"gemm+flag-never-set", "hang", "A part is stored, and its flag never set",
       [](FaultyLaunch& l) { l.skip(Hook::set_flag); }},
      {"gemm+stale-flags", "stale-workspace", "Flags stay set for the next launch",
       [](FaultyLaunch& l) { l.skip(Hook::clear_flag); }},
      {"gemm+stale-sums", "stale-workspace", "Atomic sums are not cleared for the next launch",
       [](FaultyLaunch& l) { l.skip(Hook::clear_sums); }},
  };
}

void transpose_scale_grid(FaultyLaunch& l) {
  if (!l.problem.has("b_scale")) return;
  const Tensor grid = l.problem.tensor("b_scale");
  if (grid.rank() < 2 || !grid.is_row_major()) return;
  Shape strides = grid.strides();
  strides.end()[-2] = 1;
  strides.back() = grid.shape().end()[-2];
  l.problem.set("b_scale", grid.restrided(grid.shape(), strides));
}

std::vector<Fault> quantisation_faults() {
  return {
      {"gemm+split-local-scale", "index-wrapped",
       "Blocks are counted from the start of the workgroup's part of K",
       [](FaultyLaunch& l) { l.skip(device::count_blocks_from_zero); }},
      {"gemm+wave-local-scale", "a-scale-index-wrapped",
       "A's block scales are indexed within the wave's 16 rows",
       [](FaultyLaunch& l) { l.defect = {.site = device::block_scale_row, .modulus = 16}; }},
      {"gemm+transposed-scale-grid", "b-scale-transposed",
       "B's block scales are read column by column", transpose_scale_grid},
      {"gemm+ragged-block-unscaled", "a-scale-missing b-scale-missing",
       "A last block of K that is not full has no scale",
       [](FaultyLaunch& l) { l.skip(device::scale_ragged_block); }},
      {"gemm+narrowed-before-global-scale", "bf16-product fp16-product",
       "The sum has 16 bits when the global scales multiply it",
       [](FaultyLaunch& l) {
         if (l.problem.has("a_global_scale") || l.problem.has("b_global_scale"))
           l.round(Hook::finished_sum, l.type_of("d") == Type::fp16 ? Type::fp16 : Type::bf16);
       }},
      {"gemm+dequantised-operands", "dequantised-operands bf16-scaled-b fp16-scaled-b",
       "Block scales are applied first, and the result rounded to 16 bits",
       [](FaultyLaunch& l) { l.skip(device::scale_after_product); }},
      {"gemm+zero-point-missing", "ignored-b-zero", "B's zero point is not passed on",
       [](FaultyLaunch& l) { l.problem.erase("b_zero"); }},
      {"gemm+zero-point-off-by-one", "b-zero-offset b-offset",
       "Zero points are taken to be stored less 1, as GPTQ's first format has them",
       [](FaultyLaunch& l) { l.defect = {.site = device::zero_point_shift, .plus = 1}; }},
      {"gemm+nibbles-swapped", "b-index-order", "The two 4-bit elements of a byte change places",
       [](FaultyLaunch& l) { l.skip(device::nibble_order); }},
      {"gemm+int4-as-unsigned", "signedness", "An int4 B is not sign-extended",
       [](FaultyLaunch& l) {
         if (l.type_of("b") == Type::int4) l.reinterpret("b", Type::uint4);
       }},
      {"gemm+unrounded-output-scale", "rounding-missing",
       "A block of D is divided by its scale as it was before it was stored",
       [](FaultyLaunch& l) { l.skip(device::divide_by_stored_scale); }},
      {"gemm+empty-group-shifts", "b-index-shifted",
       "An empty group is not counted, so later ones take the wrong B",
       [](FaultyLaunch& l) { l.skip(device::count_empty_group); }},
      {"gemm+leak-across-groups", "b-index-shifted",
       "A group also takes the first row, or step of K, of the next",
       [](FaultyLaunch& l) { l.defect = {.site = device::group_edge, .plus = 1}; }},
  };
}

}  // namespace

Listing gemm_listing() {
  return {
      {{"gemm", "gemm", "Data-parallel, persistent, split-K or Stream-K, with epilogues"}},
      joined({rounding_faults(), epilogue_faults(), reduction_faults(), quantisation_faults()})};
}

}  // namespace ulpwise
