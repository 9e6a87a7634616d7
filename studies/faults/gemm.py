"""Floating-point GEMMs, with epilogues and groups."""

import math
from typing import Any

import torch
from torch import Tensor

from . import BF16, FP16, FP32, Capture, normal


def chopped(x: Tensor, bits: int) -> Tensor:
    return (x.contiguous().view(torch.int32) & -(1 << bits)).view(FP32)


def tiled(case: str, fault: str) -> Capture:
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


def epilogue(case: str, fault: str) -> Capture:
    dtype, m, n = {
        "bias_added_twice": (FP16, 48, 96),
        "epilogue_skipped": (BF16, 64, 128),
        "bias_along_other_axis": (FP32, 64, 64),
        "amax_counts_padding_rows": (FP16, 40, 96),
    }[case]
    a, b = normal(dtype, m, 256), normal(dtype, 256, n, std=1 / 16)
    bias = normal(dtype, n, std=0.5)
    given: dict[str, Any] = {"a": a, "b": b, "bias": bias}
    product = a.float() @ b.float()
    d = product + bias
    if fault == "bias_added_twice":
        d = d.to(dtype) + bias
    if case == "epilogue_skipped":
        given["activation"] = "silu"
        d = product if fault else d * d.sigmoid()
    if case == "bias_along_other_axis":
        given["bias_axis"] = "m"
        d = d if fault else product + bias[:, None]
    if case == "amax_counts_padding_rows":
        # The products oppose the largest bias, which a padding row then holds alone.
        a[:, 0], b[0, 17], bias[17] = 1, -6, 9
        d = a.float() @ b.float() + bias
        given["amax"] = (torch.cat([d, bias.float()[None]]) if fault else d).abs().max()
    return "gemm", given | {"d": d.to(dtype)}


def groups_of_k(case: str, fault: str) -> Capture:
    a, b, sizes = normal(BF16, 32, 256), normal(BF16, 256, 48), [64, 96, 0, 96]
    pieces = zip(a.float().split(sizes, 1), b.float().split(sizes), strict=True)
    d = torch.stack([left @ right for left, right in pieces])
    if fault == "empty_group_keeps_accumulator":
        d[2] = d[1]
    offsets = torch.tensor([0, *sizes]).cumsum(0).int()
    return "gemm", {"a": a, "b": b, "k_offsets": offsets, "d": d.to(BF16)}


def plain(case: str, fault: str) -> Capture:
    n = 256 if case == "b_transposed_by_flag_of_a" else 96
    a, b = normal(FP16, 64, 256), normal(FP16, 256, n)
    given: dict[str, Any] = {"a": a, "b": b}
    left, right = a.float(), b.float()
    if case == "b_transposed_by_flag_of_a":
        given["trans_b"] = True
        right = right if fault else right.T
    if fault == "accumulator_cleared_twice":
        left, right = left[:, 16:], right[16:]
    d = left @ right
    if case == "alpha_lost_with_bias":
        bias = normal(FP16, n)
        given |= {"alpha": 0.5, "bias": bias}
        d = (1 if fault else 0.5) * d + bias.float()
    return "gemm", given | {"d": d.half()}


def groups_of_m(case: str, fault: str) -> Capture:
    offsets = [0, 24, 88, 101, 144]
    a, b = normal(BF16, 144, 128), normal(BF16, 4, 128, 320, std=0.1)
    d = torch.zeros(144, 320)
    for g in range(4):
        rows = slice(*offsets[g : g + 2])
        if not (fault == "full_group_taken_for_empty" and g == 1):
            d[rows] = a[rows].float() @ b[g].float()
    if fault == "grid_counts_tiles_twice_as_wide":
        d[:, -(-320 // 128) * 64 :] = 0
    m_offsets = torch.tensor(offsets, dtype=torch.int32)
    return "gemm", {"a": a, "b": b, "m_offsets": m_offsets, "d": d.to(BF16)}
