"""The merge of attention's splits."""

import math

import torch

from . import BF16, FP16, FP32, Capture, normal


def weighted(case: str, fault: str) -> Capture:
    dtype, count = (FP16, 2) if case == "merge_of_empty_parts" else (BF16, 4)
    parts, lses = normal(dtype, count, 32, 8, 64), normal(FP32, count, 32, 8, mean=5)
    if case == "merge_of_empty_parts":
        empty = torch.rand(count, 32, 1).expand_as(lses) < 0.4
        parts[empty], lses[empty] = 0, -math.inf
    top = lses.amax(0)
    if fault != "merge_of_empty_parts":
        top = top.masked_fill(top.isinf(), 0)
    weights = (lses - top).exp2() if fault == "merge_in_base_2" else (lses - top).exp()
    total = weights.sum(0)
    o = (weights[..., None] * parts.float()).sum(0) / total.masked_fill(total == 0, 1)[..., None]
    lse = top + (total.log2() if fault == "merge_in_base_2" else total.log())
    return "sdpa-merge", {"o_parts": parts, "lse_parts": lses, "o": o.to(dtype), "lse": lse}


def by_head(case: str, fault: str) -> Capture:
    parts, lses = normal(BF16, 4, 6, 8, 64), normal(FP32, 4, 6, 8, mean=5)
    read = lses[..., :4].repeat(1, 1, 2) if fault == "lses_of_first_kv_head" else lses
    o, lse = (read.softmax(0)[..., None] * parts.float()).sum(0), read.logsumexp(0)
    if fault == "merged_lse_transposed":
        lse = lse.T.reshape(6, 8)
    return "sdpa-merge", {"o_parts": parts, "lse_parts": lses, "o": o.to(BF16), "lse": lse}


def strided(case: str, fault: str) -> Capture:
    parts, batch, queries, heads = 4, 2, 8, 4
    o_parts = normal(FP32, parts, batch, queries, heads, 64, std=0.3)
    lse_parts = normal(FP32, parts, batch, queries, heads, mean=5)
    read = lse_parts
    if fault == "partial_lse_strides_disagree":
        read = lse_parts.transpose(2, 3).reshape(lse_parts.shape)
    o = (read.softmax(0)[..., None] * o_parts).sum(0)
    if fault == "merged_rows_stored_at_wrong_stride":
        rows = o.transpose(1, 2).reshape(-1, 64)
        memory = torch.zeros(2 * len(rows), 64)
        for r, values in enumerate(rows):
            memory[r // 8 * 8 + r % 8 * heads] = values
        o = memory[: len(rows)].view(o.shape)
    given = {"o_parts": o_parts, "lse_parts": lse_parts}
    return "sdpa-merge", given | {"o": o.half(), "lse": read.logsumexp(0)}
