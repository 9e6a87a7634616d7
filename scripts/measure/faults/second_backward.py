"""Faulty attention backward kernels, each with a sound twin.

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


def sdpa_backward(case: str, fault: str) -> Case:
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


FAULTS: list[Fault] = [
    entry(
        sdpa_backward,
        "backward_always_causal",
        "The backward pass applies a causal mask although the attention is not causal.",
        "triton-lang/triton/issues/5660",
    ),
    entry(
        sdpa_backward,
        "delta_from_stale_do",
        "A race makes the row sum of do times o read stale do for the last 64 rows of the last "
        "batch, which corrupts dq and dk.",
        "Dao-AILab/flash-attention/pull/2481",
    ),
    entry(
        sdpa_backward,
        "dq_cuts_value_channels",
        "For dq, the product of do and v covers only the first 32 of 64 value channels, as many as"
        " q has.",
        "XunhaoLai/native-sparse-attention-triton/issues/27",
    ),
    entry(
        sdpa_backward,
        "delta_of_each_chunk",
        "The row sum of do times o uses each chunk of 64 keys' own output instead of the whole "
        "row's.",
        "tenstorrent/tt-metal/issues/53205",
    ),
    entry(
        sdpa_backward,
        "dq_scaled_twice",
        "dq is multiplied by the softmax scale twice.",
        "HKUSTDial/flash-sparse-attention/pull/203",
    ),
    entry(
        sdpa_backward,
        "scores_recomputed_in_fp16",
        "The backward pass rounds its large recomputed scores to fp16, so its probabilities "
        "disagree with the saved LSE.",
        "NVIDIA/cudnn-frontend/issues/744",
    ),
]
