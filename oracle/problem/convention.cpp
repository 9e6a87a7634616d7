#include "oracle/problem/convention.hpp"

#include <array>

namespace ulpwise {

std::span<const Convention> conventions() {
  static constexpr std::array table{
      Convention{.name = "flash-attention-2",
                 .ops = "sdpa sdpa-merge",
                 .align = "bottom-right",
                 .layout = "bshd",
                 .empty_lse = "inf",
                 .causal_alibi_shifts_lse = true},
      Convention{.name = "flash-attention-3",
                 .ops = "sdpa sdpa-merge",
                 .align = "bottom-right",
                 .layout = "bshd"},
      // FlashAttention 2 on ROCm, and AITER's mha_fwd, both of which call Composable Kernel.
      Convention{.name = "ck", .ops = "sdpa sdpa-merge", .align = "bottom-right", .layout = "bshd"},
      Convention{
          .name = "aiter", .ops = "sdpa sdpa-merge", .align = "bottom-right", .layout = "bshd"},
      Convention{
          .name = "aotriton", .ops = "sdpa sdpa-merge", .align = "top-left", .empty_lse = "inf"},
      Convention{.name = "flashinfer",
                 .ops = "sdpa sdpa-merge",
                 .align = "bottom-right",
                 .layout = "bshd",
                 .lse_base = "2"},
      Convention{.name = "cudnn",
                 .ops = "sdpa sdpa-merge softmax softmax-backward",
                 .scale = DefaultScale::one,
                 .align = "top-left",
                 .left_window_counts_diagonal = true},
      Convention{.name = "hipdnn",
                 .ops = "sdpa sdpa-merge",
                 .scale = DefaultScale::must_be_given,
                 .align = "top-left"},
      Convention{.name = "rocke",
                 .ops = "sdpa sdpa-merge",
                 .align = "top-left",
                 .left_window_counts_diagonal = true,
                 .layout = "bshd"},
      Convention{.name = "pytorch",
                 .ops = "sdpa softmax softmax-backward gemm rms-norm rms-norm-backward layer-norm "
                        "layer-norm-backward glu glu-backward cross-entropy cross-entropy-backward "
                        "conv conv-backward",
                 .align = "top-left",
                 .empty_lse = "0",
                 .gelu = "erf"},
      Convention{.name = "hipblaslt",
                 .ops = "gemm softmax",
                 .bias_axis = "m",
                 .activation_nan = "drop",
                 .gelu = "tanh",
                 .saturates_fp8 = true},
      Convention{.name = "cublaslt",
                 .ops = "gemm",
                 .bias_axis = "m",
                 .gelu = "tanh",
                 .saturates_fp8 = true},
  };
  return table;
}

}  // namespace ulpwise
