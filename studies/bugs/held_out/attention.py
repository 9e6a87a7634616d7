"""Attention, and a softmax with ALiBi."""

from typing import Any

import torch
from torch import Tensor

from ..bug import Bug
from ..common import BF16, FP16, GITHUB, Inputs, online_attention, randint, randn


def slopes(index: Tensor, heads: int, max_bias: float) -> Tensor:
    n = 1 << (heads.bit_length() - 1)
    powers = [h + 1 if h < n else h - n + 0.5 for h in index.tolist()]
    return torch.tensor([2 ** (-max_bias * p / n) if max_bias > 0 else 1.0 for p in powers])


def alibi_reference(x: Tensor, mask: Tensor, scale: float, max_bias: float) -> Tensor:
    slope = slopes(torch.arange(x.shape[1]), x.shape[1], max_bias)
    return (x * scale + slope[:, None, None] * mask).softmax(-1)


def alibi_kernel(
    x: Tensor, mask: Tensor, scale: float, max_bias: float, *, bug: bool = False
) -> Tensor:
    assert x.is_contiguous() and mask.is_contiguous()
    batch, heads = x.shape[:2]
    matrix = torch.arange(batch * heads)
    slope = slopes(matrix if bug else matrix % heads, heads, max_bias)
    z = x * scale + slope.view(batch, heads, 1, 1) * mask
    e = (z - z.amax(-1, keepdim=True)).exp()
    return e / e.sum(-1, keepdim=True)


def alibi_inputs(batch: int, heads: int, rows: int, columns: int) -> Inputs:
    distance = torch.arange(columns - rows, columns)[:, None] - torch.arange(columns)
    return randn(1, batch, heads, rows, columns), -distance.abs().float(), 0.125, 8.0


def scores_of(q: Tensor, k: Tensor) -> Tensor:
    return q.float() @ k.float().mT * q.shape[-1] ** -0.5


def visible_keys(length: int, start: int, end: int, window: int) -> Tensor:
    """Causal within a window, and both ways among the image's tokens, from start to end."""
    at = torch.arange(length)
    behind, is_image = at[:, None] - at, (at >= start) & (at < end)
    return (behind >= 0) & (behind < window) | is_image[:, None] & is_image


def windowed_reference(
    q: Tensor, k: Tensor, v: Tensor, start: int, end: int, window: int
) -> Tensor:
    visible = visible_keys(q.shape[-2], start, end, window)
    return (scores_of(q, k).masked_fill(~visible, -torch.inf).softmax(-1) @ v.float()).to(q.dtype)


def windowed_kernel(
    q: Tensor, k: Tensor, v: Tensor, start: int, end: int, window: int, *, bug: bool = False
) -> Tensor:
    assert window > 0
    length = q.shape[-2]
    visible = visible_keys(length, start, end, length if bug else window)
    return online_attention(scores_of(q, k).masked_fill(~visible, -torch.inf), v).to(q.dtype)


def prefix_reference(q: Tensor, k: Tensor, v: Tensor, start: int, end: int) -> Tensor:
    return windowed_reference(q, k, v, start, end, q.shape[-2])


def prefix_kernel(
    q: Tensor, k: Tensor, v: Tensor, start: int, end: int, *, bug: bool = False
) -> Tensor:
    length, blocks = q.shape[-2], []
    scores = scores_of(q, k).masked_fill(~visible_keys(length, start, end, length), -torch.inf)
    for first in range(0, length, 16):
        keys = (first // 32 + 1) * 32 if bug else length
        blocks.append(online_attention(scores[..., first : first + 16, :keys], v[..., :keys, :]))
    return torch.cat(blocks, -2).to(q.dtype)


def qkv(heads: int, queries: int, keys: int, dtype: torch.dtype = BF16) -> Inputs:
    k, v = (randn(seed, heads, keys, 64, dtype=dtype) for seed in (2, 3))
    return randn(1, heads, queries, 64, dtype=dtype), k, v


def hidden_keys(queries: int, keys: int) -> Tensor:
    return torch.arange(keys) > torch.arange(queries)[:, None] + keys - queries


def causal_reference(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """The diagonal ends at the bottom right, and a query that sees no key gives zeros."""
    hidden = hidden_keys(q.shape[-2], k.shape[-2])
    p = scores_of(q, k).masked_fill(hidden, -torch.inf).softmax(-1).masked_fill(hidden, 0)
    return (p @ v.float()).to(q.dtype)


def causal_kernel(q: Tensor, k: Tensor, v: Tensor, *, bug: bool = False) -> Tensor:
    queries, keys = q.shape[-2], k.shape[-2]
    hidden = hidden_keys(queries, keys)
    scores = scores_of(q, k).masked_fill(hidden, -torch.inf)
    out = torch.empty(q.shape, dtype=q.dtype)
    for first in range(0, queries, 128):
        if bug and keys - queries + first + 128 < 0:
            continue
        rows = slice(first, first + 128)
        is_empty = hidden[rows].all(-1, keepdim=True)
        out[:, rows] = online_attention(scores[:, rows], v).masked_fill(is_empty, 0)
    return out


VALUES = 512


def sink_reference(q: Tensor, kv: Tensor, sink: Tensor, indices: Tensor) -> Tensor:
    """Each token attends to its chosen rows of kv, whose first 512 channels are the values."""
    chosen = kv.float()[indices]
    logits = torch.cat([scores_of(q, chosen), sink[:, None].expand(len(q), -1, 1)], -1)
    return (logits.softmax(-1)[..., :-1] @ chosen[..., :VALUES]).to(q.dtype)


def sink_weights(scores: Tensor, sink: Tensor) -> tuple[Tensor, Tensor]:
    top = torch.maximum(scores.amax(-1, keepdim=True), sink[:, None])
    e, rest = (scores - top).exp(), (sink[:, None] - top).exp()
    total = e.sum(-1, keepdim=True) + rest
    return e / total, rest / total


class SparseAttention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, q: Tensor, kv: Tensor, sink: Tensor, indices: Tensor, bug: bool
    ) -> Tensor:
        ctx.save_for_backward(q, kv, sink, indices)
        ctx.skips_sink = bug and q.shape[-1] != VALUES
        chosen = kv.float()[indices]
        return (sink_weights(scores_of(q, chosen), sink)[0] @ chosen[..., :VALUES]).to(q.dtype)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        q, kv, sink, indices = ctx.saved_tensors
        chosen = kv.float()[indices]
        scores = scores_of(q, chosen)
        p, rest = sink_weights(scores, sink)
        dp = dy.float() @ chosen[..., :VALUES].mT
        delta = (p * dp).sum(-1, keepdim=True)
        dsink = -(rest * delta).sum((0, 2))
        if ctx.skips_sink:
            p, dsink = scores.softmax(-1), torch.zeros_like(dsink)
        ds = p * (dp - delta) * q.shape[-1] ** -0.5
        dchosen = ds.mT @ q.float()
        dchosen[..., :VALUES] += p.mT @ dy.float()
        dkv = torch.zeros(kv.shape).index_add_(0, indices.flatten(), dchosen.flatten(0, 1))
        return (ds @ chosen).to(q.dtype), dkv.to(kv.dtype), dsink, None, None


def sink_kernel(
    q: Tensor, kv: Tensor, sink: Tensor, indices: Tensor, *, bug: bool = False
) -> Tensor:
    assert q.shape[-1] in (512, 576)
    return SparseAttention.apply(q, kv, sink, indices, bug)


def sink_inputs(size: int, chosen: int) -> Inputs:
    indices = randint(4, 1000, 4, 32).argsort(stable=True)[:, :chosen].contiguous()
    return randn(1, 4, 4, size, dtype=BF16), randn(2, 32, size, dtype=BF16), randn(3, 4), indices


SELF_ATTENTION = {"free": dict.fromkeys("qkv", "heads tokens _")}


BUGS = [
    Bug(
        "slope_of_flat_index",
        GITHUB + "ggml-org/llama.cpp/issues/10683",
        "The ALiBi slope is chosen by the matrix's index over batch and heads together, so only "
        "the first sequence gets its heads' slopes.",
        alibi_reference,
        alibi_kernel,
        lambda: alibi_inputs(2, 8, 16, 64),
        lambda: alibi_inputs(4, 1, 4, 32),
        {"free": {"x": "batch heads rows cols", "mask": "rows cols"}, "fixed": ["mask"]},
        set="held-out-search",
    ),
    Bug(
        "tiles_end_at_diagonal",
        GITHUB + "vllm-project/vllm/pull/30974",
        "The loop over tiles of keys stops at the causal limit, so an image's tokens miss those of "
        "the image that lie in later tiles.",
        prefix_reference,
        prefix_kernel,
        lambda: (*qkv(4, 64, 64), 8, 24),
        lambda: (*qkv(2, 64, 64), 8, 56),
        SELF_ATTENTION,
        set="held-out-search",
    ),
    Bug(
        "custom_mask_drops_window",
        GITHUB + "vllm-project/vllm/pull/47332",
        "The mask for images replaces the built-in sliding window and has none of its own, so each "
        "token sees all earlier ones.",
        windowed_reference,
        windowed_kernel,
        lambda: (*qkv(4, 64, 64), 8, 24, 32),
        lambda: (*qkv(2, 48, 48), 4, 12, 16),
        SELF_ATTENTION,
        set="held-out-causes",
    ),
    Bug(
        "backward_forgets_sink",
        GITHUB + "NVIDIA/cudnn-frontend/pull/421",
        "Where keys are wider than values, the backward pass rebuilds the probabilities without "
        "the sink in their denominator, and leaves the sink's gradient zero.",
        sink_reference,
        sink_kernel,
        lambda: sink_inputs(512, 16),
        lambda: sink_inputs(576, 4),
        {
            "free": {"q": "tokens heads _", "sink": "heads", "indices": "tokens chosen"},
            "backward": True,
        },
        set="held-out-search",
    ),
    Bug(
        "keyless_tiles_skipped",
        GITHUB + "flashinfer-ai/flashinfer/pull/1533",
        "A tile of queries that lies before the first key gets a negative length, which is not "
        "taken as empty, so its zeros are never written.",
        causal_reference,
        causal_kernel,
        lambda: qkv(4, 32, 64, FP16),
        lambda: qkv(1, 160, 16, FP16),
        {"free": {"q": "heads queries _", "k": "heads keys _", "v": "heads keys _"}},
        set="held-out-search",
    ),
]
