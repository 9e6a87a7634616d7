"""Attention, softmax, rotary embedding and the tokens of a batch."""

import math

import torch
from torch import Tensor

from ..bug import Bug
from ..common import FP16, GITHUB, Inputs, load, online_attention, rand, randn


def biased_reference(q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
    """The mask is added to the scores."""
    scores = q.float() @ k.float().mT * q.shape[-1] ** -0.5 + mask.float()
    return (scores.softmax(-1) @ v.float()).to(q.dtype)


def biased_kernel(q: Tensor, k: Tensor, v: Tensor, mask: Tensor, *, bug: bool = False) -> Tensor:
    scores = q.float() @ k.float().mT * q.shape[-1] ** -0.5 + mask.float()
    top = scores.amax(-1, keepdim=True)
    if bug and k.shape[1] % 32:
        top = top.clamp(min=0)
    p = (scores - top).exp()
    return (p @ v.float() / p.sum(-1, keepdim=True)).to(q.dtype)


def biased_inputs(keys: int, level: float) -> Inputs:
    q, k, v = (randn(seed, 4, n, 64, dtype=FP16) for seed, n in enumerate((16, keys, keys), 1))
    return q, k, v, (level + 2 * rand(4, 16, keys) - 1).to(FP16)


def window_reference(q: Tensor, k: Tensor, v: Tensor, window: int) -> Tensor:
    """Causal. A query sees `window` keys, its own among them, or all if that is -1."""
    is_seen = torch.ones(q.shape[1], k.shape[1], dtype=torch.bool).tril()
    if window != -1:
        is_seen = is_seen.triu(1 - window)
    scores = q.float() @ k.float().mT * q.shape[-1] ** -0.5
    return (scores.masked_fill(~is_seen, -torch.inf).softmax(-1) @ v.float()).to(q.dtype)


def window_kernel(q: Tensor, k: Tensor, v: Tensor, window: int, *, bug: bool = False) -> Tensor:
    assert (window > 0 or window == -1) and q.shape[1] == k.shape[1]
    left = k.shape[1] if window == -1 else window if bug else window - 1
    behind = torch.arange(q.shape[1])[:, None] - torch.arange(k.shape[1])
    scores = q.float() @ k.float().mT * q.shape[-1] ** -0.5
    scores = scores.masked_fill((behind < 0) | (behind > left), -torch.inf)
    return online_attention(scores, v).to(q.dtype)


def window_inputs(length: int, window: int) -> Inputs:
    return *(randn(seed, 4, length, 64, dtype=FP16) for seed in (1, 2, 3)), window


def softmax_reference(x: Tensor, axis: int) -> Tensor:
    """As in ONNX before opset 13: over all the axes from `axis` on."""
    return x.flatten(axis).softmax(-1).reshape(x.shape)


def softmax_kernel(x: Tensor, axis: int, *, bug: bool = False) -> Tensor:
    assert -x.ndim <= axis < x.ndim
    rows = x.float().reshape(-1, x.shape[-1] if bug else math.prod(x.shape[axis:]))
    p = (rows - rows.amax(1, keepdim=True)).exp()
    return (p / p.sum(1, keepdim=True)).reshape(x.shape).to(x.dtype)


def rotary_reference(x: Tensor, cos: Tensor, sin: Tensor, past: int) -> Tensor:
    c, s = (t[past : past + x.shape[1], None].float() for t in (cos, sin))
    a, b = x.float().chunk(2, -1)
    return torch.cat([a * c - b * s, b * c + a * s], -1).to(x.dtype)


def rotary_kernel(x: Tensor, cos: Tensor, sin: Tensor, past: int, *, bug: bool = False) -> Tensor:
    batch, length, _, size = x.shape
    half = cos.shape[1]
    assert size == 2 * half and 0 <= past <= len(cos) - length
    tokens = torch.arange(batch * length).view(batch, length, 1, 1)
    offsets = (past + (tokens if bug else tokens % length)) * half + torch.arange(half)
    c, s = (load(t.contiguous(), offsets).float() for t in (cos, sin))
    a, b = x[..., :half].float(), x[..., half:].float()
    return torch.cat([a * c - b * s, b * c + a * s], -1).to(x.dtype)


def rotary_inputs(batch: int, past: int) -> Inputs:
    angles = torch.arange(512)[:, None] * 10000 ** (-torch.arange(32) / 32)
    return randn(1, batch, 16, 4, 64, dtype=FP16), angles.cos().half(), angles.sin().half(), past


def kept_reference(lengths: Tensor, rejected: Tensor) -> Tensor:
    """The places in a packed batch of the tokens left once each request's last few are dropped."""
    requests = torch.arange(int(lengths.sum())).split(lengths.tolist())
    pairs = zip(requests, rejected.tolist(), strict=True)
    return torch.cat([places[: len(places) - dropped] for places, dropped in pairs])


def kept_kernel(lengths: Tensor, rejected: Tensor, *, bug: bool = False) -> Tensor:
    assert ((rejected >= 0) & (rejected <= lengths)).all() and lengths.max() <= 1 << 20
    kept = (lengths - rejected).long()
    request = torch.repeat_interleave(kept)
    offset = torch.arange(len(request)) - (kept.cumsum(0) - kept)[request]
    return (lengths.cumsum(0) - lengths)[request] + (offset % 1024 if bug else offset)


BUGS = [
    Bug(
        "padded_keys_enter_the_maximum",
        GITHUB + "ggml-org/llama.cpp/pull/18487",
        "The zero scores of the keys that fill out the last tile count toward a row's maximum, so "
        "the weights of a row of very negative scores all underflow.",
        biased_reference,
        biased_kernel,
        lambda: biased_inputs(64, 0),
        lambda: biased_inputs(45, -1000),
        {
            "free": {"q": "heads queries _", "mask": "queries keys"}
            | dict.fromkeys("kv", "heads keys _")
        },
    ),
    Bug(
        "window_is_one_key_too_wide",
        GITHUB + "zml/zml/pull/763",
        "The window's size, which counts the query's own key, is passed on as the number of "
        "earlier keys to see.",
        window_reference,
        window_kernel,
        lambda: window_inputs(64, 32),
        lambda: window_inputs(24, 4),
        {"free": dict.fromkeys("qkv", "heads length _")},
    ),
    Bug(
        "softmax_row_is_only_the_last_axis",
        GITHUB + "microsoft/onnxruntime/pull/24227",
        "A row's length is taken from the last axis, though the operator joins every axis from the "
        "chosen one onward.",
        softmax_reference,
        softmax_kernel,
        lambda: (randn(1, 16, 64), 1),
        lambda: (randn(1, 3, 4, 5), 1),
        {"free": {"x": "rows cols"}},
    ),
    Bug(
        "positions_run_on_across_the_batch",
        GITHUB + "turboderp/exllama/pull/101",
        "A token's position comes from its row in the flattened batch, so it does not start again "
        "with each sequence.",
        rotary_reference,
        rotary_kernel,
        lambda: rotary_inputs(2, 0),
        lambda: rotary_inputs(4, 5),
        {"free": {"x": "batch length heads _"}},
    ),
    Bug(
        "every_block_stores_the_first_indices",
        GITHUB + "vllm-project/vllm/issues/15908",
        "The indices to store are worked out once, before the loop over blocks, so a request "
        "longer than a block repeats them.",
        kept_reference,
        kept_kernel,
        lambda: (torch.tensor([4, 7, 5, 6]), torch.tensor([1, 2, 0, 3])),
        lambda: (torch.tensor([5, 1500]), torch.tensor([1, 0])),
        {"free": dict.fromkeys(["lengths", "rejected"], "requests")},
    ),
]
