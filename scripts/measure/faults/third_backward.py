"""Faulty attention backward kernels, each with a sound twin.

`case` picks the inputs, and `fault` is either `case` or empty. A source is the public report that
gives the mechanism; shapes, tiles and the contents of stray memory are chosen here.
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


def backward(case: str, fault: str) -> Case:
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


FAULTS: list[Fault] = [
    entry(
        backward,
        "padding_unmasked_in_dq",
        "The dq pass compares positions within each half of a key block with the whole block's "
        "length, so padded keys contribute to dq.",
        "hao-ai-lab/FastVideo/pull/925",
    ),
    entry(
        backward,
        "keys_and_values_transposed_again",
        "The backward pass reads k and v with their head and sequence axes exchanged.",
        "huggingface/diffusers/issues/14338",
    ),
    entry(
        backward,
        "dv_stored_in_runs_sized_for_dk",
        "dv is stored in runs of 32 columns that do not divide its halves of 48, so columns 48 to "
        "63 are overwritten with other columns' values.",
        "Dao-AILab/flash-attention/issues/2552",
    ),
    entry(
        backward,
        "delta_assumes_contiguous_rows",
        "The row sums of o times do ignore those tensors' strides, so each row's dq and dk use "
        "another row's sum.",
        "flagos-ai/FlagAttention/pull/1",
    ),
]
