"""Faulty attention kernels, each with a sound twin.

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


def sdpa_inputs(case: str) -> dict[str, Any]:
    dtype = FP16 if case.endswith(("fp16", "window", "sign", "keys")) else BF16
    if case in ("softcap_after_mask", "lse_in_base_2"):
        dtype = FP32
    if case == "descale_of_first_batch":
        dtype = torch.float8_e4m3fn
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


def sdpa(case: str, fault: str) -> Case:
    given = sdpa_inputs(case)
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


def merge(case: str, fault: str) -> Case:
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


FAULTS: list[Fault] = [
    entry(
        sdpa,
        "causal_from_top_left",
        "The causal diagonal is aligned top-left where bottom-right was asked for.",
        "gittensor-ai-lab/sparkinfer/pull/4",
    ),
    entry(
        sdpa,
        "one_more_key_in_window",
        "The sliding window keeps one key too many on the left.",
        "huggingface/transformers/issues/39408",
    ),
    entry(
        sdpa,
        "scores_summed_in_fp16",
        "The dot products of q and k are accumulated in fp16.",
        "ggml-org/llama.cpp/pull/20589",
    ),
    entry(
        sdpa,
        "value_sum_overflows_fp16",
        "The unnormalised sum of p times v is accumulated in fp16, where it overflows.",
        "ggml-org/llama.cpp/pull/17746",
    ),
    entry(
        sdpa,
        "softcap_after_mask",
        "The softcap is applied after the mask, so masked keys score -softcap and get weight.",
        "onnx/onnx/pull/7867",
    ),
    entry(
        sdpa, "softcap_ignored", "The softcap is not applied.", "vllm-project/vllm-metal/pull/666"
    ),
    entry(
        sdpa,
        "sink_counted_twice",
        "The sink is added to the denominator twice.",
        "ROCm/rocm-libraries/pull/12229",
    ),
    entry(
        sdpa,
        "alibi_wrong_sign",
        "The ALiBi bias has the wrong sign.",
        "meta-pytorch/attention-gym/pull/86",
    ),
    entry(
        sdpa,
        "nan_values_past_length",
        "Slots of v past the sequence's length are multiplied by a zero weight, so their NaN "
        "reaches the output.",
        "Dao-AILab/flash-attention/issues/2374",
    ),
    entry(
        sdpa,
        "kv_head_divisor",
        "The KV head is the query head divided by the number of KV heads, not by the group size.",
        "PSAL-POSTECH/ONNXim/pull/34",
    ),
    entry(
        sdpa,
        "unmasked_padding_keys",
        "The zero keys that pad the last tile of 64 are not masked, and add to the denominator.",
        "NVIDIA/TensorRT-LLM/pull/18111",
    ),
    entry(
        sdpa,
        "descale_of_first_batch",
        "Every batch uses the first batch's q, k and v descales.",
        "ROCm/rocm-libraries/pull/10474",
    ),
    entry(
        sdpa,
        "lse_in_base_2",
        "The LSE is returned in base 2 instead of base e.",
        "lightseekorg/tokenspeed/pull/571",
    ),
    entry(
        merge,
        "merge_of_empty_parts",
        "Where every part is empty, -inf minus -inf is not guarded and gives NaN.",
        "vllm-project/vllm/pull/39148",
    ),
    entry(
        merge,
        "merge_in_base_2",
        "The parts' natural-log LSEs are merged as if they were in base 2.",
        "vllm-project/vllm/pull/28840",
    ),
]
