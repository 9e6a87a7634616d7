"""Causal convolutions, linear attention and state-space scans."""

from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bug import Bug
from ..common import BF16, GITHUB, Inputs, Pair, rand, randn


def update_reference(x: Tensor, state: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """One token of a depthwise convolution. The state holds the latest tokens, oldest first."""
    history = torch.cat([state, x[..., None]], -1)
    state.copy_(history[..., 1:])
    y = F.conv1d(history.float(), weight.float()[:, None], bias.float(), groups=len(weight))
    return F.silu(y[..., -1]).to(x.dtype)


def update_kernel(
    x: Tensor, state: Tensor, weight: Tensor, bias: Tensor, *, bug: bool = False
) -> Tensor:
    width = weight.shape[1]
    assert 2 <= width <= 4 and state.shape[-1] >= width - 1
    used = state[..., : width - 1] if bug else state
    history = torch.cat([used, x[..., None]], -1)
    total = bias.float() + (history[..., -width:].float() * weight.float()).sum(-1)
    used.copy_(history[..., 1:])
    return F.silu(total).to(x.dtype)


def update_inputs(kept: int) -> Inputs:
    shapes = (4, 64), (4, 64, kept), (64, 4), (64,)
    return tuple(randn(seed, *shape, dtype=BF16) for seed, shape in enumerate(shapes))


def conv_reference(x: Tensor, weight: Tensor, state: Tensor) -> Pair:
    """x is [batch, channels, time], and the states hold one token less than the width."""
    history = torch.cat([state, x], -1)
    y = F.conv1d(history, weight[:, None], groups=len(weight))
    return y, history[..., x.shape[-1] :].clone()


class CausalConv(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, state: Tensor, bug: bool) -> Pair:
        history = torch.cat([state, x], -1)
        ctx.save_for_backward(history, weight)
        ctx.bug = bug
        y = (history.float().unfold(-1, weight.shape[1], 1) * weight.float()[:, None]).sum(-1)
        return y.to(x.dtype), history[..., x.shape[-1] :].clone()

    @staticmethod
    def backward(ctx: Any, dy: Tensor, dfinal: Tensor) -> tuple[Tensor | None, ...]:
        history, weight = (t.float() for t in ctx.saved_tensors)
        time, kept = dy.shape[-1], weight.shape[1] - 1
        dhistory = torch.zeros(history.shape)
        for tap in range(kept + 1):
            dhistory[..., tap : tap + time] += dy.float() * weight[:, tap, None]
        if ctx.bug and time < kept:
            dhistory[..., kept:] += dfinal[..., :time]
        else:
            dhistory[..., time:] += dfinal
        dweight = (history.unfold(-1, kept + 1, 1) * dy.float()[..., None]).sum((0, 2))
        dstate, dx = dhistory.to(dy.dtype).split([kept, time], -1)
        return dx, dweight.to(dy.dtype), dstate, None


def conv_kernel(x: Tensor, weight: Tensor, state: Tensor, *, bug: bool = False) -> Pair:
    assert state.shape[-1] == weight.shape[1] - 1
    return CausalConv.apply(x, weight, state, bug)


def conv_inputs(time: int) -> Inputs:
    return randn(1, 2, 16, time), randn(2, 16, 4), randn(3, 2, 16, 3)


def linear_reference(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    scores = (q @ k.mT).tril()
    return scores @ v / (scores.sum(-1, keepdim=True) + 1e-10)


def linear_kernel(q: Tensor, k: Tensor, v: Tensor, *, bug: bool = False) -> Tensor:
    state, parts = torch.zeros(*k.shape[:-2], k.shape[-1], v.shape[-1]), []
    for qc, kc, vc in zip(*(t.float().split(16, -2) for t in (q, k, v)), strict=True):
        parts.append(qc @ state + (qc @ kc.mT).tril() @ vc)
        state = state + kc.mT @ vc
    running = (k.detach() if bug else k).float().cumsum(-2)
    return (torch.cat(parts, -2) / ((q.float() * running).sum(-1, True) + 1e-10)).to(v.dtype)


def linear_inputs(time: int, size: int) -> Inputs:
    q, k = (F.elu(randn(seed, 2, 2, time, size)) + 1 for seed in (1, 2))
    return q, k, randn(3, 2, 2, time, size)


def ssd_reference(
    x: Tensor, dt: Tensor, a: Tensor, b: Tensor, c: Tensor, states: Tensor, bounds: Tensor
) -> Tensor:
    """Mamba-2 over packed sequences, each from its own state of [heads, channels, size]."""
    step, ys = F.softplus(dt)[..., None, None], []
    for state, (start, end) in zip(states, pairwise(bounds.tolist()), strict=True):
        for t in range(start, end):
            state = (step[t] * a[:, None, None]).exp() * state + step[t] * x[t, ..., None] * b[t]
            ys.append(state @ c[t])
    return torch.stack(ys)


def chunked_scan(inputs: Inputs, decays_from_chunk_start: bool, chunk: int = 32) -> Tensor:
    """Chunks lie on one grid over all of the tokens, so a sequence may start within one."""
    x, dt, a, b, c, states = (t.float() for t in inputs[:-1])
    bounds = inputs[-1].tolist()
    assert bounds[0] == 0 and bounds[-1] == len(x) and bounds == sorted(bounds)
    step = F.softplus(dt)[..., None, None]
    decay, y = (step * a[:, None, None]).exp(), torch.empty(x.shape)
    for carried, (start, end) in zip(states, pairwise(bounds), strict=True):
        edges = [start, *range(start - start % chunk + chunk, end, chunk), end]
        for first, last in pairwise(edges):
            local = torch.zeros_like(carried)
            for t in range(first, last):
                local = decay[t] * local + step[t] * x[t, ..., None] * b[t]
                carried = decay[t] * carried
                y[t] = (local + carried) @ c[t]
            if decays_from_chunk_start:
                carried = carried * decay[first - first % chunk : first].prod(0)
            carried = carried + local
    return y.to(inputs[0].dtype)


def passing_kernel(
    x: Tensor,
    dt: Tensor,
    a: Tensor,
    b: Tensor,
    c: Tensor,
    states: Tensor,
    bounds: Tensor,
    *,
    bug: bool = False,
) -> Tensor:
    return chunked_scan((x, dt, a, b, c, states, bounds), bug)


def initial_kernel(
    x: Tensor,
    dt: Tensor,
    a: Tensor,
    b: Tensor,
    c: Tensor,
    states: Tensor,
    bounds: Tensor,
    *,
    bug: bool = False,
) -> Tensor:
    if bug and len(states) == 1:
        states = torch.zeros_like(states)
    return chunked_scan((x, dt, a, b, c, states, bounds), False)


def ssd_inputs(*bounds: int) -> Inputs:
    tokens, states = bounds[-1], randn(6, len(bounds) - 1, 2, 8, 8)
    x, dt, a = randn(1, tokens, 2, 8), randn(2, tokens, 2) - 4, -rand(3, 2).exp()
    return x, dt, a, randn(4, tokens, 8), randn(5, tokens, 8), states, torch.tensor(bounds)


SSD_KEYWORDS = {
    "free": {
        "x": "_ heads channels",
        "dt": "_ heads",
        "a": "heads",
        "b": "_ size",
        "c": "_ size",
        "states": "_ heads channels size",
    },
    "fixed": ["a", "bounds"],
}


BUGS = [
    Bug(
        "long_state_read_from_front",
        GITHUB + "sgl-project/sglang/issues/38622",
        "The state is taken to hold one token less than the width, so of a longer one the oldest "
        "entries are read and shifted, and not the latest.",
        update_reference,
        update_kernel,
        lambda: update_inputs(3),
        lambda: update_inputs(6),
        {
            "free": {
                "x": "batch channels",
                "state": "batch channels kept",
                "weight": "channels _",
                "bias": "channels",
            }
        },
        set="held-out-causes",
    ),
    Bug(
        "short_chunk_state_gradient",
        GITHUB + "fla-org/flash-linear-attention/issues/1140",
        "For a chunk shorter than the state, a clamped start sends the final state's gradient to "
        "the wrong tokens, and none of it reaches the initial state.",
        conv_reference,
        conv_kernel,
        lambda: conv_inputs(32),
        lambda: conv_inputs(2),
        {
            "free": {
                "x": "batch channels time",
                "weight": "channels _",
                "state": "batch channels _",
            },
            "backward": True,
        },
        set="held-out-search",
    ),
    Bug(
        "normaliser_cut_from_graph",
        GITHUB + "fla-org/flash-linear-attention/pull/875",
        "The keys' running sum is computed outside autograd, so their gradient lacks the term that "
        "comes through the denominator.",
        linear_reference,
        linear_kernel,
        lambda: linear_inputs(32, 16),
        lambda: linear_inputs(8, 8),
        {
            "free": {
                "q": "batch heads time dk",
                "k": "batch heads time dk",
                "v": "batch heads time dv",
            },
            "backward": True,
        },
        set="held-out-causes",
    ),
    Bug(
        "decay_from_chunk_start",
        GITHUB + "vllm-project/vllm/pull/23279",
        "An initial state that is passed to the next chunk decays from the chunk's start and not "
        "the sequence's, so it also takes the decay of the sequence before.",
        ssd_reference,
        passing_kernel,
        lambda: ssd_inputs(0, 16, 40, 64),
        lambda: ssd_inputs(0, 28, 40),
        SSD_KEYWORDS,
        set="held-out-causes",
    ),
    Bug(
        "lone_initial_state_dropped",
        GITHUB + "vllm-project/vllm/pull/22034",
        "A batch of one sequence is taken to need no initial state, so it starts from zeros.",
        ssd_reference,
        initial_kernel,
        lambda: ssd_inputs(0, 16, 40, 64),
        lambda: ssd_inputs(0, 16),
        SSD_KEYWORDS,
        set="held-out-search",
    ),
]
