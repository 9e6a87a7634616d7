"""Attention that keeps a running maximum over tiles or splits of the keys."""

import math
from typing import Any

import torch
from torch import Tensor

from . import BF16, E4M3, FP16, FP32, Capture, normal


def inputs_of(case: str) -> dict[str, Any]:
    dtype, queries, keys, width = {
        "normalised_at_every_tile": (FP16, 8, 256, 64),
        "bias_without_log2e": (BF16, 96, 96, 64),
        "scale_of_padded_head": (FP16, 64, 128, 80),
        "kv_descales_applied_twice": (BF16, 32, 128, 64),
        "mask_stride_is_key_count": (FP16, 32, 128, 64),
        "sinks_ignored": (FP16, 96, 96, 64),
        "lse_maximum_scaled_again": (BF16, 4, 512, 64),
        "empty_first_tile_gives_nan": (BF16, 192, 192, 64),
        "probabilities_in_unscaled_e4m3": (E4M3, 32, 512, 64),
    }[case]
    cached = E4M3 if case == "kv_descales_applied_twice" else dtype
    given: dict[str, Any] = {
        "q": normal(dtype, 2, 4, queries, width),
        "k": normal(cached, 2, 2, keys, width),
        "v": normal(cached, 2, 2, keys, width),
    }
    if case == "probabilities_in_unscaled_e4m3":
        # The first key leads by about 8, so that the other probabilities are small.
        given["q"][..., 0], given["k"][..., 0], given["k"][..., 0, 0] = 8, 0, 8
        given["v"] = normal(dtype, 2, 2, keys, width, mean=1)
    extras: dict[str, dict[str, Any]] = {
        "bias_without_log2e": {"bias": normal(dtype, 1, 4, queries, keys)},
        "kv_descales_applied_twice": {
            "k_descale": torch.full((2, 2), 0.7),
            "v_descale": torch.full((2, 2), 0.4),
        },
        "mask_stride_is_key_count": {"mask": (torch.rand(1, 1, queries, 192) < 0.7)[..., :keys]},
        "sinks_ignored": {"causal": "top-left", "sinks": normal(FP32, 4, mean=1)},
        "empty_first_tile_gives_nan": {"causal": "top-left", "window_left": 40},
    }
    return given | extras.get(case, {})


def masked_scores(given: dict[str, Any], k: Tensor, fault: str) -> Tensor:
    width = 128 if fault == "scale_of_padded_head" else k.shape[-1]
    s = given["q"].float() @ k.mT / math.sqrt(width)
    queries, keys = s.shape[-2:]
    if "bias" in given:
        s = s + given["bias"].float() * (math.log(2) if fault == "bias_without_log2e" else 1)
    if "mask" in given:
        mask = given["mask"]
        if fault == "mask_stride_is_key_count":
            mask = mask.as_strided((queries, keys), (keys, 1))
        s = s.masked_fill(~mask, -math.inf)
        given["mask"] = given["mask"].contiguous()
    if "causal" in given:
        behind = torch.arange(queries)[:, None] - torch.arange(keys)
        s = s.masked_fill((behind < 0) | (behind > given.get("window_left", keys)), -math.inf)
    return s


def tiled(case: str, fault: str) -> Capture:
    given = inputs_of(case)
    k, v = given["k"].float(), given["v"].float()
    if "k_descale" in given:
        times = 2 if fault == "kv_descales_applied_twice" else 1
        k = k * given["k_descale"][..., None, None] ** times
        v = v * given["v_descale"][..., None, None] ** times
    k, v = k.repeat_interleave(2, 1), v.repeat_interleave(2, 1)
    s = masked_scores(given, k, fault)
    top = torch.full_like(s[..., :1], -math.inf)
    total, o = torch.zeros_like(top), torch.zeros(given["q"].shape)
    first_row = torch.arange(s.shape[2])[:, None] // 64 * 64
    for at in range(0, s.shape[3], 64):
        tile = s[..., at : at + 64]
        raised = torch.maximum(top, tile.amax(-1, keepdim=True))
        shift = raised.masked_fill(raised.isinf(), 0)
        if fault == "empty_first_tile_gives_nan":
            # A block of 64 queries skips the tiles that none of its rows can see.
            shift = torch.where(at + 63 >= first_row - given["window_left"], raised, shift)
        p, rescale = (tile - shift).exp(), (top - shift).exp()
        top, total = raised, total * rescale + p.sum(-1, keepdim=True)
        if fault == "probabilities_in_unscaled_e4m3":
            p = p.to(E4M3).float()
        o = o * rescale + p @ v[..., at : at + 64, :]
        if fault == "normalised_at_every_tile":
            o = o / total
    if "sinks" in given and fault != "sinks_ignored":
        total = total + (given["sinks"][:, None, None] - top).exp()
    if fault != "normalised_at_every_tile":
        o = o / total
    if case == "lse_maximum_scaled_again":
        o = split_attention(s, v, 1 / 8 if fault else 1)
    return "sdpa", given | {"o": o.to(FP16 if given["q"].dtype == FP16 else BF16)}


def split_attention(s: Tensor, v: Tensor, top_factor: float) -> Tensor:
    splits = torch.stack(s.chunk(4, -1))
    top = splits.amax(-1, keepdim=True)
    lses = top * top_factor + (splits - top).exp().sum(-1, keepdim=True).log()
    return (lses.softmax(0) * (splits.softmax(-1) @ torch.stack(v.chunk(4, -2)))).sum(0)


def very_negative(case: str, fault: str) -> Capture:
    q, k, v = (normal(BF16, 1, 4, 128, 64) for _ in "qkv")
    q, k = q - 4, k + 4
    mask = torch.arange(128) >= torch.randint(100, (1, 1, 128, 1))
    s = (q.float() @ k.float().mT / 8).masked_fill(~mask, -math.inf)
    top = s.amax(-1, keepdim=True)
    if fault == "safe_maximum_kept":
        top = torch.where(mask[..., :64].any(-1, keepdim=True), top, top.clamp(min=0))
    p = (s - top).exp()
    total = p.sum(-1, keepdim=True)
    o = p @ v.float() / total.masked_fill(total == 0, 1)
    return "sdpa", {"q": q, "k": k, "v": v, "mask": mask, "o": o.to(BF16)}
