"""Attention, its softmax and its rotary embedding."""

from typing import Any

import torch
from torch import Tensor

from ..bug import Bug
from ..common import BF16, FP16, GITHUB, Inputs, load, rand, randint, randn


def merge_reference(a: Tensor, a_lse: Tensor, b: Tensor, b_lse: Tensor) -> Tensor:
    shares = torch.stack([a_lse, b_lse]).float().softmax(0).mT[..., None]
    return (shares[0] * a.float() + shares[1] * b.float()).to(a.dtype)


def merge_kernel(
    a: Tensor, a_lse: Tensor, b: Tensor, b_lse: Tensor, *, bug: bool = False
) -> Tensor:
    top = torch.maximum(a_lse, b_lse).float()
    assert top.isfinite().all()
    if bug:
        a, b = (load(t, torch.arange(t.numel()).view(t.shape)) for t in (a, b))
    p, q = ((lse.float() - top).exp().T[..., None] for lse in (a_lse, b_lse))
    return (a.float() * (p / (p + q)) + b.float() * (q / (p + q))).to(a.dtype)


def merge_inputs(size: int, stored: int) -> Inputs:
    a, b = (randn(seed, 16, 4, stored, dtype=BF16)[..., :size] for seed in (1, 2))
    return a, randn(3, 4, 16), b, randn(4, 4, 16)


def causal_reference(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """The last query sees every key."""
    queries, keys = q.shape[1], k.shape[1]
    is_seen = torch.ones(queries, keys, dtype=torch.bool).tril(keys - queries)
    scores = q.float() @ k.float().mT * q.shape[-1] ** -0.5
    return (scores.masked_fill(~is_seen, -torch.inf).softmax(-1) @ v.float()).to(q.dtype)


class CausalAttention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor, bug: bool) -> Tensor:
        ctx.save_for_backward(q, k, v)
        ahead = torch.arange(k.shape[1]) - torch.arange(q.shape[1])[:, None]
        scores = q.float() @ k.float().mT * q.shape[-1] ** -0.5
        scores = scores.masked_fill(ahead > k.shape[1] - q.shape[1], -torch.inf)
        p = (scores - scores.amax(-1, keepdim=True)).exp()
        ctx.p, ctx.ahead, ctx.bug = p / p.sum(-1, keepdim=True), ahead, bug
        return (ctx.p @ v.float()).to(q.dtype)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        q, k, v = (t.float() for t in ctx.saved_tensors)
        dp = dy.float() @ v.mT
        delta = (dp * ctx.p).sum(-1, keepdim=True)
        p = ctx.p.masked_fill(ctx.ahead > 0, 0) if ctx.bug else ctx.p
        ds = p * (dp - delta) * q.shape[-1] ** -0.5
        return *(t.to(dy.dtype) for t in (ds @ k, ds.mT @ q, p.mT @ dy.float())), None


def causal_kernel(q: Tensor, k: Tensor, v: Tensor, *, bug: bool = False) -> Tensor:
    assert q.shape[1] <= k.shape[1]
    return CausalAttention.apply(q, k, v, bug)


def causal_inputs(queries: int, keys: int) -> Inputs:
    lengths = enumerate((queries, keys, keys), 1)
    return tuple(randn(seed, 2, n, 64, dtype=FP16).requires_grad_() for seed, n in lengths)


def masked_reference(x: Tensor, mask: Tensor, scale: float) -> Tensor:
    """True hides a key. A row with no key gives zeros."""
    p = (x.float() * scale).masked_fill(mask, -torch.inf).softmax(-1)
    return p.masked_fill(mask.all(-1, keepdim=True), 0).to(x.dtype)


def masked_kernel(x: Tensor, mask: Tensor, scale: float, *, bug: bool = False) -> Tensor:
    z = (x.float() * scale).masked_fill(mask, -10000.0 if bug else -torch.inf)
    p = (z - z.amax(-1, keepdim=True)).exp()
    p = p / p.sum(-1, keepdim=True)
    return (p if bug else torch.where(mask.all(-1, keepdim=True), 0, p)).to(x.dtype)


def masked_inputs(hidden: float) -> Inputs:
    return randn(1, 2, 4, 32, 32, dtype=FP16), rand(2, 2, 1, 32, 32) < hidden, 0.125


def rotary_reference(x: Tensor, table: Tensor, positions: Tensor) -> Tensor:
    """A row of the table is cosines, then sines. Channels past its width pass through."""
    width = table.shape[1]
    cos, sin = table[positions, None].float().chunk(2, -1)
    a, b = x[..., :width].float().chunk(2, -1)
    turned = torch.cat([a * cos - b * sin, b * cos + a * sin], -1)
    return torch.cat([turned.to(x.dtype), x[..., width:]], -1)


def rotary_kernel(x: Tensor, table: Tensor, positions: Tensor, *, bug: bool = False) -> Tensor:
    assert table.shape[1] % 2 == 0 and table.shape[1] <= x.shape[-1]
    assert positions.min() >= 0 and positions.max() < len(table)
    width = x.shape[-1] if bug else table.shape[1]
    half = width // 2
    offsets = positions[:, None, None] * width + torch.arange(half)
    cos, sin = (load(table.contiguous(), offsets + start).float() for start in (0, half))
    a, b = x[..., :half].float(), x[..., half : 2 * half].float()
    out = x.clone(memory_format=torch.contiguous_format)
    out[..., :half], out[..., half : 2 * half] = a * cos - b * sin, b * cos + a * sin
    return out


def rotary_inputs(width: int) -> Inputs:
    angles = torch.arange(128)[:, None] * 10000 ** (-torch.arange(0, width, 2) / width)
    table = torch.cat([angles.cos(), angles.sin()], -1)
    return randn(1, 16, 4, 64, dtype=BF16), table, randint(2, 128, 16)


BUGS = [
    Bug(
        "merged_states_taken_as_dense",
        GITHUB + "vllm-project/vllm/pull/18807",
        "The two partial outputs are addressed as packed arrays, so one that is cut from wider "
        "heads is read at the wrong places.",
        merge_reference,
        merge_kernel,
        lambda: merge_inputs(64, 64),
        lambda: merge_inputs(32, 48),
        {
            "free": dict.fromkeys("ab", "tokens heads size")
            | dict.fromkeys(["a_lse", "b_lse"], "heads tokens")
        },
    ),
    Bug(
        "backward_diagonal_starts_top_left",
        GITHUB + "xlite-dev/ffpa-attn/pull/300",
        "The forward pass moves the causal diagonal by the surplus of keys over queries, and the "
        "backward pass leaves it in the corner.",
        causal_reference,
        causal_kernel,
        lambda: causal_inputs(64, 64),
        lambda: causal_inputs(16, 48),
        {
            "free": {"q": "heads queries _", "k": "heads keys _", "v": "heads keys _"},
            "backward": True,
        },
    ),
    Bug(
        "hidden_row_attends_evenly",
        GITHUB + "NVIDIA/apex/pull/1444",
        "Hidden scores are given one finite value, so a row that is hidden throughout spreads its "
        "weight over all keys where it should have none.",
        masked_reference,
        masked_kernel,
        lambda: masked_inputs(0.5),
        lambda: masked_inputs(0.97),
        {"free": {"x": "batch heads rows cols", "mask": "batch _ rows cols"}},
    ),
    Bug(
        "rotation_spans_the_whole_head",
        GITHUB + "ROCm/aiter/pull/2199",
        "The head's size stands in for the rotary width, so with a narrower table the wrong "
        "channels are paired and turned by the wrong angles.",
        rotary_reference,
        rotary_kernel,
        lambda: rotary_inputs(64),
        lambda: rotary_inputs(16),
        {"free": {"x": "tokens heads _", "table": "_ width", "positions": "tokens"}},
    ),
]
