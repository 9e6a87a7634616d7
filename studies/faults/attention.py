"""Attention over dense tensors, with its masks and other features."""

import math
from typing import Any

import torch
from torch import Tensor

from . import BF16, E4M3, FP16, FP32, Capture, normal


def feature_inputs(case: str) -> dict[str, Any]:
    dtype = FP16 if case.endswith(("fp16", "window", "sign", "keys")) else BF16
    if case in ("softcap_after_mask", "lse_in_base_2"):
        dtype = FP32
    if case == "descale_of_first_batch":
        dtype = E4M3
    heads, kv_heads = (8, 4) if case == "kv_head_divisor" else (4, 2)
    queries, keys = {
        "causal_from_top_left": (24, 160),
        "value_sum_overflows_fp16": (8, 1024),
        "nan_values_past_length": (8, 128),
        "unmasked_padding_keys": (48, 77),
    }.get(case, (96, 96))
    std = {"scores_summed_in_fp16": 3, "softcap_ignored": 3, "value_sum_overflows_fp16": 0.7}
    q = normal(dtype, 2, heads, queries, 64, std=std.get(case, 1))
    k = normal(dtype, 2, kv_heads, keys, 64, std=std.get(case, 1))
    v = normal(dtype, 2, kv_heads, keys, 64)
    causal = {"causal": "top-left"}
    extras: dict[str, dict[str, Any]] = {
        "causal_from_top_left": {"causal": "bottom-right"},
        "one_more_key_in_window": causal | {"window_left": 31},
        "softcap_after_mask": causal | {"softcap": 5.0},
        "softcap_ignored": causal | {"softcap": 50.0},
        "sink_counted_twice": causal | {"sinks": normal(FP32, heads, mean=1)},
        "alibi_wrong_sign": causal | {"alibi_slopes": 4.0 ** -torch.arange(1, heads + 1)},
        "nan_values_past_length": {"kv_lengths": torch.tensor([128, 83], dtype=torch.int32)},
        "descale_of_first_batch": {f"{n}_descale": torch.rand(2, kv_heads) + 0.5 for n in "qkv"},
        "lse_in_base_2": causal,
    }
    if case == "value_sum_overflows_fp16":
        v = (v.float() * 60 + normal(FP32, 64, std=150)).half()
    if case == "nan_values_past_length":
        v[1, :, 83:] = math.nan
    return {"q": q, "k": k, "v": v} | extras.get(case, {})


def with_features(case: str, fault: str) -> Capture:
    given = feature_inputs(case)
    q, k, v = (given[name].float() for name in "qkv")
    heads, kv_heads, queries, keys = q.shape[1], k.shape[1], q.shape[2], k.shape[2]
    group = heads // kv_heads
    kv_head = torch.arange(heads) // (kv_heads if fault == "kv_head_divisor" else group)
    k, v = k[:, kv_head], v[:, kv_head]
    if "q_descale" in given:
        batch = [0, 0] if fault == "descale_of_first_batch" else [0, 1]
        q, k, v = (
            t * given[f"{name}_descale"][batch][:, kv_head, None, None]
            for name, t in zip("qkv", (q, k, v), strict=True)
        )
    if fault == "unmasked_padding_keys":
        k, v = (torch.nn.functional.pad(t, (0, 0, 0, -keys % 64)) for t in (k, v))
        keys = k.shape[2]
    s = q @ k.mT
    if fault == "scores_summed_in_fp16":
        s = torch.zeros_like(s)
        for d in range(64):
            s = (s + q[..., d, None] * k[..., None, :, d]).half().float()
    s = s / 8

    shift = keys - queries if given.get("causal") == "bottom-right" else 0
    if fault == "causal_from_top_left":
        shift = 0
    behind = torch.arange(queries)[:, None] + shift - torch.arange(keys)
    hidden = (behind < 0) & ("causal" in given)
    if "window_left" in given:
        hidden |= behind > given["window_left"] + (fault == "one_more_key_in_window")
    if "kv_lengths" in given:
        unused = torch.arange(keys) >= given["kv_lengths"][:, None, None, None]
        hidden = hidden | unused
        if fault != "nan_values_past_length":
            v = v.masked_fill(unused.mT, 0)
    if "softcap" in given and fault != "softcap_ignored":
        s = given["softcap"] * torch.tanh(s / given["softcap"])
    if "alibi_slopes" in given:
        sign = 1 if fault == "alibi_wrong_sign" else -1
        s = s + sign * given["alibi_slopes"][:, None, None] * behind.abs()
    s = s.masked_fill(hidden, -given["softcap"] if fault == "softcap_after_mask" else -math.inf)

    top = s.amax(-1, keepdim=True)
    p = torch.exp(s - top)
    total = p.sum(-1, keepdim=True)
    if "sinks" in given:
        times = 2 if fault == "sink_counted_twice" else 1
        total = total + times * torch.exp(given["sinks"][:, None, None] - top)
    o = p @ v
    if fault == "value_sum_overflows_fp16":
        o = torch.zeros_like(o)
        for at in range(0, keys, 16):
            o = (o + p[..., at : at + 16] @ v[..., at : at + 16, :]).half().float()
    given["o"] = (o / total).to(BF16 if "q_descale" in given else given["q"].dtype)
    if case in ("lse_in_base_2", "sink_counted_twice", "one_more_key_in_window"):
        lse = (top + total.log())[..., 0]
        given["lse"] = lse / math.log(2) if fault == "lse_in_base_2" else lse
    return "sdpa", given


def scores(q: Tensor, k: Tensor) -> Tensor:
    return q.float() @ k.float().mT / math.sqrt(q.shape[-1])


def dense(case: str, fault: str) -> Capture:
    dtype, heads, queries, keys, std = {
        "constant_in_place_of_maximum": (BF16, 4, 8, 256, 5.5),
        "small_weights_flushed_by_e4m3": (E4M3, 2, 32, 2048, 1),
        "output_fragments_misplaced": (BF16, 4, 64, 128, 1),
        "output_accumulated_in_fp16": (FP16, 2, 16, 2048, 0.7),
    }[case]
    q, k = normal(FP32, 1, heads, queries, 64, std=std), normal(FP32, 1, heads, keys, 64, std=std)
    v = normal(dtype, 1, heads, keys, 64, mean=0.5 if keys > 1000 else 0)
    if case == "small_weights_flushed_by_e4m3":
        # The first key draws much of every row's attention.
        q[..., 0], k[..., 0] = 4, 0
        k[:, :, 0] = 0
        k[:, :, 0, 0] = 16
    q, k = q.to(dtype), k.to(dtype)
    s = scores(q, k)
    p = (s - (10 if fault == "constant_in_place_of_maximum" else s.amax(-1, keepdim=True))).exp()
    total = p.sum(-1, keepdim=True)
    if fault == "small_weights_flushed_by_e4m3":
        p = p.to(E4M3).float()
    o = p @ v.float()
    if fault == "output_accumulated_in_fp16":
        o = torch.zeros_like(o, dtype=FP16)
        for j in range(keys):
            o += p[..., j, None].half() * v[:, :, None, j]
    o = o.float() / total
    if fault == "output_fragments_misplaced":
        o = o.view(heads, 4, 2, 8, 4, 2, 8).transpose(2, 5).reshape(o.shape)
    return "sdpa", {"q": q, "k": k, "v": v, "o": o.to(BF16 if dtype == E4M3 else dtype)}


def causal(case: str, fault: str) -> Capture:
    dtype = FP16 if case == "causal_limit_shared_by_four_rows" else BF16
    std = 4 if case == "softcap_not_applied" else 1
    q, k = normal(dtype, 2, 4, 96, 64, std=std), normal(dtype, 2, 4, 96, 64, std=std)
    v = normal(dtype, 2, 4, 96, 64)
    given: dict[str, Any] = {"q": q, "k": k, "v": v, "causal": "top-left"}
    s, row, column = scores(q, k), torch.arange(96)[:, None], torch.arange(96)
    visible = column <= (row | 3 if fault == "causal_limit_shared_by_four_rows" else row)
    if case == "softcap_not_applied":
        given["softcap"] = 50.0
        s = s if fault else 50 * (s / 50).tanh()
    if case == "window_one_key_too_long":
        given["window_left"] = 31
        visible = visible & (row - column <= (32 if fault else 31))
    masked = s.masked_fill(~visible, -math.inf)
    if case == "finite_mask_values":
        real = (column >= torch.tensor([[5], [19]])).view(2, 1, 1, 96)
        given["mask"] = real
        masked = masked.masked_fill(~real, -math.inf)
        if fault:
            masked = s.masked_fill(~visible, -1e4) - 1e4 * ~real
    o = masked.softmax(-1).nan_to_num(0) @ v.float()
    return "sdpa", given | {"o": o.to(dtype)}
