"""Attention's backward pass."""

import math
from typing import Any

import torch

from . import BF16, FP16, Capture, normal


def recomputing(case: str, fault: str) -> Capture:
    dtype, width, v_width, causal = {
        "backward_always_causal": (FP16, 64, 64, False),
        "delta_from_stale_do": (BF16, 64, 64, True),
        "dq_cuts_value_channels": (BF16, 32, 64, True),
        "delta_of_each_chunk": (BF16, 64, 64, False),
        "dq_scaled_twice": (FP16, 64, 64, True),
        "scores_recomputed_in_fp16": (FP16, 64, 64, False),
    }[case]
    offset = 6 if case == "scores_recomputed_in_fp16" else 0
    given: dict[str, Any] = {
        "q": normal(dtype, 2, 2, 128, width, mean=-offset),
        "k": normal(dtype, 2, 2, 128, width, mean=offset),
        "v": normal(dtype, 2, 2, 128, v_width),
        "do": normal(dtype, 2, 2, 128, v_width),
    }
    q, k, v, do = (given[name].float() for name in ("q", "k", "v", "do"))
    scale, future = 1 / math.sqrt(width), torch.ones(128, 128).triu(1).bool()
    s = q @ k.mT
    if causal:
        given["causal"] = "top-left"
        s = s.masked_fill(future, -math.inf)
    lse, o = (s * scale).logsumexp(-1, keepdim=True), (s * scale).softmax(-1) @ v

    if fault == "scores_recomputed_in_fp16":
        s = s.half().float()
    if fault == "backward_always_causal":
        s = s.masked_fill(future, -math.inf)
    p, dp = (s * scale - lse).exp(), do @ v.mT
    early = do.clone()
    if fault == "delta_from_stale_do":
        early[1, :, 64:] = normal(dtype, 2, 64, v_width)
    delta = (early * o).sum(-1, keepdim=True)
    if fault == "delta_of_each_chunk":
        chunks, slopes = p.unflatten(-1, (2, 64)), dp.unflatten(-1, (2, 64))
        delta = ((chunks * slopes).sum(-1) / chunks.sum(-1)).repeat_interleave(64, -1)
    ds = p * (dp - delta)
    dk, dv = ds.mT @ q * scale, p.mT @ do
    if fault == "dq_cuts_value_channels":
        ds = p * (do[..., :width] @ v[..., :width].mT - delta)
    dq = ds @ k * (scale**2 if fault == "dq_scaled_twice" else scale)
    return "sdpa-backward", given | {"dq": dq.to(dtype), "dk": dk.to(dtype), "dv": dv.to(dtype)}


def indexing(case: str, fault: str) -> Capture:
    dtype, heads, length, width, value_width = {
        "padding_unmasked_in_dq": (BF16, 2, 192, 64, 64),
        "keys_and_values_transposed_again": (BF16, 16, 16, 64, 64),
        "dv_stored_in_runs_sized_for_dk": (BF16, 2, 96, 128, 96),
        "delta_assumes_contiguous_rows": (FP16, 4, 64, 64, 64),
    }[case]
    given: dict[str, Any] = {
        name: normal(dtype, 2, heads, length, size)
        for name, size in (("q", width), ("k", width), ("v", value_width), ("do", value_width))
    }
    q, k, v, do = (given[name].float() for name in ("q", "k", "v", "do"))
    scale, slot = width**-0.5, torch.arange(length)
    visible = dq_visible = torch.ones(length, dtype=torch.bool)
    if case == "padding_unmasked_in_dq":
        sizes = torch.tensor([40, 64, 21]).repeat_interleave(64)
        visible = slot % 64 < sizes
        dq_visible = slot % 32 < sizes if fault else visible
        given["mask"] = visible.view(1, 1, 1, length)
    s = (q @ k.mT * scale).masked_fill(~visible, -math.inf)
    lse, o = s.logsumexp(-1, keepdim=True), s.softmax(-1) @ v
    delta = (o * do).sum(-1, keepdim=True)
    if fault == "delta_assumes_contiguous_rows":
        delta = delta.transpose(1, 2).reshape(delta.shape)
    if fault == "keys_and_values_transposed_again":
        k, v = k.transpose(1, 2), v.transpose(1, 2)
    p = (q @ k.mT * scale - lse).exp()
    ds = p * (do @ v.mT - delta) * scale
    dq, dk, dv = (ds * dq_visible) @ k, (ds * visible).mT @ q, (p * visible).mT @ do
    if fault == "dv_stored_in_runs_sized_for_dk":
        # The first half's second run is 16 columns too long, and its excess repeats the run.
        dv[..., 48:64] = dv[..., 32:48].clone()
    return "sdpa-backward", given | {"dq": dq.to(dtype), "dk": dk.to(dtype), "dv": dv.to(dtype)}
