"""Prefix sums, and a causal convolution's state."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bug import Bug
from ..common import BF16, GITHUB, Inputs, Pair, grid, load, randint, randn


def exclusive_reference(x: Tensor) -> Tensor:
    return F.pad(x.float().cumsum(1), (1, -1)).to(x.dtype)


def exclusive_kernel(x: Tensor, *, bug: bool = False) -> Tensor:
    carry, parts = torch.zeros(len(x), 1), []
    for block in x.float().split(256, 1):
        running = block.cumsum(1)
        part = F.pad(running, (1, -1)) + carry
        if bug and x.shape[1] > 256 and block.shape[1] == 256:
            part[:, -1] += running[:, -1]
        parts.append(part)
        carry = carry + running[:, -1:]
    return torch.cat(parts, 1).to(x.dtype)


def suffix_reference(g: Tensor) -> Tensor:
    """Sums from each step to the end of its chunk of 64."""
    return torch.cat([chunk.flip(1).cumsum(1).flip(1) for chunk in g.float().split(64, 1)], 1)


def suffix_kernel(g: Tensor, *, bug: bool = False) -> Tensor:
    chunks = F.pad(g.float(), (0, 0, 0, -g.shape[1] % 64)).unflatten(1, (-1, 64))
    if bug:
        sums = chunks.sum(2, keepdim=True) - chunks.cumsum(2) + chunks
    else:
        sums = chunks.flip(2).cumsum(2).flip(2)
    return sums.flatten(1, 2)[:, : g.shape[1]].contiguous()


def suffix_trigger() -> Inputs:
    g = F.logsigmoid(randn(1, 1, 64, 2))
    g[:, :8] *= 1e8
    return (g,)


def offsets_reference(counts: Tensor, tile: int) -> Pair:
    """Where each expert's rows start and end, when every start is on a tile's edge."""
    padded = (counts + tile - 1) // tile * tile
    starts = padded.cumsum(0) - padded
    return starts.to(counts.dtype), (starts + counts).to(counts.dtype)


def offsets_kernel(counts: Tensor, tile: int, *, bug: bool = False) -> Pair:
    assert tile > 0 and counts.min() >= 0
    starts, ends = (torch.zeros(len(counts), dtype=counts.dtype) for _ in range(2))
    carry = 0
    for first in range(0, 1 if bug else len(counts), 512):
        lanes = slice(first, first + 512)
        padded = counts[lanes] + -counts[lanes] % tile
        starts[lanes] = carry + padded.cumsum(0) - padded
        ends[lanes] = starts[lanes] + counts[lanes]
        carry += int(padded.sum())
    return starts, ends


def state_reference(dy: Tensor, y: Tensor, weight: Tensor) -> Tensor:
    """The gradient of the tokens before the first. y is the convolution before its SiLU."""
    gate = y.float().sigmoid()
    g = dy.float() * gate * (1 + y.float() * (1 - gate))
    spread = F.conv_transpose1d(g.mT, weight.float()[:, None], groups=len(weight))
    return spread[..., : weight.shape[1] - 1].to(dy.dtype)


def state_kernel(dy: Tensor, y: Tensor, weight: Tensor, *, bug: bool = False) -> Tensor:
    (batch, time, size), kept = dy.shape, weight.shape[1] - 1
    assert kept > 0
    if bug:
        offsets = torch.arange(batch)[:, None, None] * dy.stride(0) + grid(time, size, dy.stride(1))
        dy, y = load(dy, offsets), load(y.contiguous(), offsets)
    out = torch.zeros(batch, size, kept)
    for t in range(min(time, kept)):
        z = y[:, t].float()
        g = dy[:, t].float() * z.sigmoid() * (1 + z * (1 - z.sigmoid()))
        out[..., t:] += g[..., None] * weight.float()[:, : kept - t]
    return out.to(dy.dtype)


def state_inputs(stored: int) -> Inputs:
    dy = randn(1, 2, 32, stored, dtype=BF16)[..., :64]
    return dy, randn(2, 2, 32, 64, dtype=BF16), randn(3, 64, 4, dtype=BF16)


BUGS = [
    Bug(
        "carry_arrives_one_place_early",
        GITHUB + "arrayfire/arrayfire/pull/2366",
        "When an exclusive scan takes several blocks, each block's last element is given the "
        "carry that belongs to the block after it.",
        exclusive_reference,
        exclusive_kernel,
        lambda: (randn(1, 8, 128),),
        lambda: (randn(1, 2, 700),),
        {"free": {"x": "rows cols"}},
    ),
    Bug(
        "suffix_is_total_minus_prefix",
        GITHUB + "fla-org/flash-linear-attention/pull/1095",
        "The reversed sum is found by taking the forward sum from the total, which wipes out small "
        "values that follow large ones.",
        suffix_reference,
        suffix_kernel,
        lambda: (randn(1, 2, 128, 4),),
        suffix_trigger,
        {"free": {"g": "batch time heads"}},
    ),
    Bug(
        "scan_stops_at_512_experts",
        GITHUB + "ROCm/aiter/pull/4482",
        "One pass with a lane for each expert is all that runs, so experts past the 512th get no "
        "offsets.",
        offsets_reference,
        offsets_kernel,
        lambda: (randint(1, 100, 8).int(), 16),
        lambda: (randint(1, 100, 640).int(), 16),
        {"free": {"counts": "experts"}},
    ),
    Bug(
        "activation_read_with_gradient_strides",
        GITHUB + "fla-org/flash-linear-attention/issues/1138",
        "The packed activations are addressed with the incoming gradient's batch and time strides, "
        "and that gradient's channel stride is taken as one.",
        state_reference,
        state_kernel,
        lambda: state_inputs(64),
        lambda: state_inputs(192),
        {"free": {"dy": "batch time size", "y": "batch time size", "weight": "size width"}},
    ),
]
