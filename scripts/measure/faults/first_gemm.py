"""Faulty GEMM kernels, each with a sound twin.

`case` picks the inputs, and `fault` is either `case` or empty. A source is the public report that
suggested the fault; where it gives no mechanism, or another operation, the fault is adapted.
"""

import math
from typing import Any

import torch

Case = tuple[str, dict[str, Any]]
Fault = tuple[str, str, str, Any]
FP32, FP16, BF16 = torch.float32, torch.float16, torch.bfloat16


def entry(kernel: Any, name: str, truth: str, source: str) -> Fault:
    def make(faulty: bool) -> Case:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(sum(name.encode()))
            case: Case = kernel(name, name if faulty else "")
        return case

    return name, truth, "https://github.com/" + source, make


def normal(dtype: torch.dtype, *shape: int, std: float = 1, mean: float = 0) -> torch.Tensor:
    return (torch.randn(shape) * std + mean).to(dtype)


def chopped(x: torch.Tensor, bits: int) -> torch.Tensor:
    return (x.contiguous().view(torch.int32) & -(1 << bits)).view(FP32)


def gemm(case: str, fault: str) -> Case:
    dtype, m, n, k = {
        "operands_chopped_to_tf32": (FP32, 64, 96, 256),
        "edge_tiles_read_c": (FP32, 70, 100, 128),
        "split_k_summed_in_bf16": (BF16, 32, 128, 4096),
        "k_tail_dropped": (FP16, 48, 96, 520),
        "last_columns_unwritten": (FP16, 32, 96, 1024),
        "relu_on_each_split": (BF16, 64, 128, 512),
        "alpha_skips_addend": (FP32, 64, 80, 192),
    }[case]
    given: dict[str, Any] = {"a": normal(dtype, m, k), "b": normal(dtype, k, n, std=k**-0.5)}
    a, b = given["a"].float(), given["b"].float()
    if fault == "operands_chopped_to_tf32":
        a, b = chopped(a, 13), chopped(b, 13)
    if fault == "k_tail_dropped":
        a, b = a[:, : k // 16 * 16], b[: k // 16 * 16]
    d = a @ b
    if fault == "split_k_summed_in_bf16":
        d = torch.zeros(m, n)
        for left, right in zip(a.chunk(8, 1), b.chunk(8), strict=True):
            d = (d.to(BF16) + (left @ right).to(BF16)).float()
    if case == "relu_on_each_split":
        given["activation"] = "relu"
        first, second = a[:, :256] @ b[:256], a[:, 256:] @ b[256:]
        d = first.relu() + second.relu() if fault else d.relu()
    if case == "alpha_skips_addend":
        c = normal(dtype, n, std=0.2).repeat(m, 1)
        given |= {"c": c, "alpha": 0.35, "beta": 0.35}
        d = 0.35 * d + (c if fault else 0.35 * c)
    if case == "edge_tiles_read_c":
        c = normal(dtype, m, n).masked_fill(torch.rand(m, n) < 0.2, math.nan)
        given |= {"c": c, "beta": 0.0}
        if fault:
            edge = (torch.arange(m)[:, None] >= m // 16 * 16) | (torch.arange(n) >= n // 16 * 16)
            d = torch.where(edge, d + 0 * c, d)
    if fault == "last_columns_unwritten":
        d[:, n // 64 * 64 :] = 0
    return "gemm", given | {"d": d.to(dtype)}


def fp8_gemm(case: str, fault: str) -> Case:
    e4m3 = torch.float8_e4m3fn
    a, b = normal(e4m3, 64, 512, std=16), normal(e4m3, 512, 96, std=16)
    given: dict[str, Any] = {"a": a, "b": b}
    if case == "d_scale_ignored":
        scales = {"a_scale": 0.03, "b_scale": 0.02, "d_scale": 12.0}
        given |= {name: torch.tensor(value) for name, value in scales.items()}
        d = given["a_scale"] * given["b_scale"] * (a.float() @ b.float())
        return "gemm", given | {"d": (d if fault else d * given["d_scale"]).to(e4m3)}
    a_scale, b_scale = 0.01 + 0.04 * torch.rand(64, 4), 0.01 + 0.04 * torch.rand(4, 96)
    d = torch.zeros(64, 96)
    for block in range(4):
        at = block % 2 if fault == "split_k_reuses_first_scales" else block
        span = slice(128 * block, 128 * block + 128)
        d += a_scale[:, at, None] * b_scale[at] * (a.float()[:, span] @ b.float()[span])
    given |= {"a_scale": a_scale, "b_scale": b_scale, "scale_block": 128}
    return "gemm", given | {"d": d.to(BF16)}


FAULTS: list[Fault] = [
    entry(
        gemm,
        "operands_chopped_to_tf32",
        "The fp32 operands are truncated to tf32 before they are multiplied.",
        "triton-lang/triton/issues/4574",
    ),
    entry(
        gemm,
        "edge_tiles_read_c",
        "Partial edge tiles read c although beta is 0, so its NaN reaches the output.",
        "robertknight/rten/pull/81",
    ),
    entry(
        gemm,
        "split_k_summed_in_bf16",
        "The eight partial sums of a split K are stored and added in bf16.",
        "modular/modular/issues/7165",
    ),
    entry(
        gemm,
        "k_tail_dropped",
        "The last 8 terms along K, which do not fill a block of 16, are left out.",
        "1bit-MONSTER/1bit-MONSTER/issues/301",
    ),
    entry(
        gemm,
        "last_columns_unwritten",
        "The last 32 columns, which do not fill a tile of 64, are never written and stay zero.",
        "ml-explore/mlx/issues/4250",
    ),
    entry(
        gemm,
        "relu_on_each_split",
        "The ReLU is applied to each half of a split K before the halves are added.",
        "NVIDIA/TensorRT-LLM/pull/12686",
    ),
    entry(
        gemm,
        "alpha_skips_addend",
        "The addend c is not scaled: beta is taken as 1.",
        "openxla/xla/issues/46110",
    ),
    entry(
        fp8_gemm,
        "d_scale_ignored",
        "The output scale d_scale is not applied.",
        "pytorch/pytorch/issues/190449",
    ),
    entry(
        fp8_gemm,
        "split_k_reuses_first_scales",
        "The second half of K uses the block scales of the first half.",
        "NVIDIA/cutlass/pull/3615",
    ),
]
