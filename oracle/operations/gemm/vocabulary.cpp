#include "oracle/formula/library.hpp"
#include "oracle/operations/gemm/gemm.hpp"
#include "oracle/problem/text.hpp"

namespace ulpwise {
namespace {

void expand_gemm(Problem& problem, const Convention& convention) {
  if (!problem.has("bias_axis")) problem.set("bias_axis", std::string(convention.bias_axis));
  if (!problem.has("activation_nan")) {
    problem.set("activation_nan", std::string(convention.activation_nan));
  }
  if (!problem.has("saturate") && convention.saturates_fp8 && problem.has("d") &&
      bytes_per_element(problem.tensor("d").type()) == 1 &&
      is_floating(problem.tensor("d").type())) {
    problem.set("saturate", "true");
  }
  expand_activation(problem, convention);
}

bool gradient_reads_e(const Problem& problem, std::string_view tensor) {
  return tensor == "e" && problem.text("activation").starts_with('d');
}

Vocabulary gemm_vocabulary() {
  using enum Role;
  constexpr Holds numbers = Holds::numbers;
  return {
      .name = "gemm",
      .tensors =
          {
              {"a", input, "M,K, or batch,M,K", numbers},
              {"d", output, "M,N, or batch,M,N", numbers},
              {"b", input, "K,N, or batch,K,N", numbers},
              {"c", optional_input, "M,N, or batch,M,N; not read when beta is 0", numbers},
              {"bias", optional_input, "N or M, by bias_axis; or one such row for each batch",
               numbers},
              {"e", optional_output, "As d, before the activation; an input to drelu and dgelu",
               numbers},
              {"a_scale", optional_input,
               "Multiplies a: a scalar, M, or blocks M/scale_block_m,K/scale_block"},
              {"b_scale", optional_input,
               "Multiplies b: a scalar, N, or blocks K/scale_block,N/scale_block_n"},
              {"a_zero", optional_input,
               "Taken from a before it is scaled; in any of a_scale's shapes", numbers},
              {"b_zero", optional_input, "Taken from b likewise", numbers},
              {"a_global_scale", optional_input, "A scalar that multiplies a, beside a_scale"},
              {"b_global_scale", optional_input, "A scalar that multiplies b, beside b_scale"},
              {"m_offsets", optional_input, "G+1: divides the rows among groups, and b is G,K,N",
               Holds::indices},
              {"k_offsets", optional_input, "G+1: divides K among groups, and d is G,M,N",
               Holds::indices},
              {"c_scale", optional_input, "A scalar that multiplies c"},
              {"d_scale", optional_input, "A scalar that multiplies d before it is rounded"},
              {"e_scale", optional_input, "A scalar that multiplies the output e likewise"},
              {"bias_grad", optional_output, "Sums of bias_source: M or N, or a row for each batch",
               numbers},
              {"d_block_scale", optional_output,
               "M,N/d_block: what each block of d was divided by"},
              {"amax", optional_output, "A scalar: the largest |d| before d_scale and rounding"},
          },
      .keys =
          {
              {"alpha", KeyKind::number, "1", "Multiplies the product; at 0, a and b are not read"},
              {"beta", KeyKind::number, "0", "Multiplies c"},
              {"trans_a", KeyKind::flag, "false", "a is stored as K,M"},
              {"trans_b", KeyKind::flag, "false", "b is stored as N,K"},
              {"bias_axis", KeyKind::choice, "n", "The axis that bias runs along", "n m"},
              {"activation", KeyKind::choice, "none", "The last three multiply by the slope at e",
               "none relu gelu-tanh gelu-erf silu sigmoid clamp drelu dgelu-tanh dgelu-erf"},
              {"clamp_min", KeyKind::number, "", "Lower bound of clamp; none if unset", "",
               "activation=clamp"},
              {"clamp_max", KeyKind::number, "", "Upper bound of clamp; none if unset", "",
               "activation=clamp"},
              {"activation_nan", KeyKind::choice, "keep",
               "Whether relu and clamp keep NaN, or give their lower bound", "keep drop"},
              {"saturate", KeyKind::flag, "false", "d and e overflow to the largest finite value"},
              {"scale_block", KeyKind::integer, "", "Elements of K in a scale block; 32 if unset",
               "", "a_scale b_scale a_zero b_zero"},
              {"scale_block_m", KeyKind::integer, "", "Rows of a in a scale block; 1 if unset", "",
               "a_scale a_zero"},
              {"scale_block_n", KeyKind::integer, "", "Columns of b in a scale block; 1 if unset",
               "", "b_scale b_zero"},
              {"d_block", KeyKind::integer, "", "Quantises d in blocks of so many columns"},
              {"d_block_rounding", KeyKind::choice, "",
               "Of an e8m0 d_block_scale: up if unset; down is the OCP's rule", "up down"},
              {"d_block_floor", KeyKind::number, "",
               "The least that a block's largest magnitude counts as; 0 if unset"},
              {"bias_source", KeyKind::choice, "",
               "bias_grad sums d across bias_axis (if unset), or a or b over K", "d a b",
               "bias_grad"},
          },
      .expand = expand_gemm,
      .reads_output = gradient_reads_e,
  };
}

}  // namespace

Definition define_gemm() { return {gemm_vocabulary(), gemm_formula}; }

}  // namespace ulpwise
