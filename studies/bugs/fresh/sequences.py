"""Causal convolutions and recurrences."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bug import Bug
from ..common import BF16, GITHUB, Inputs, Pair, load, rand, randn


def convolution_backward_reference(dy: Tensor, x: Tensor, w: Tensor) -> Pair:
    """x is [batch, time, channels], and w is [channels, width]."""
    with torch.enable_grad():
        h, filters = x.detach().float().requires_grad_(), w.detach().float().requires_grad_()
        y = F.conv1d(F.pad(h.mT, (w.shape[1] - 1, 0)), filters[:, None], groups=len(w)).mT
        dx, dw = torch.autograd.grad(y, (h, filters), dy.float())
    return dx.to(x.dtype), dw.to(w.dtype)


def convolution_backward_kernel(dy: Tensor, x: Tensor, w: Tensor, *, bug: bool = False) -> Pair:
    time, width = x.shape[1], w.shape[1]
    g = load(dy if bug else dy.contiguous(), torch.arange(dy.numel())).view(dy.shape).float()
    dx, dw = torch.zeros(x.shape), torch.zeros(w.shape)
    for lag in range(min(width, time)):
        dx[:, : time - lag] += g[:, lag:] * w[:, -1 - lag].float()
        dw[:, -1 - lag] = (g[:, lag:] * x[:, : time - lag].float()).sum((0, 1))
    return dx.to(x.dtype), dw.to(w.dtype)


def convolution_inputs(pitch: int) -> Inputs:
    dy = randn(3, 2, 64, pitch, dtype=BF16)[..., :32]
    return dy, randn(1, 2, 64, 32, dtype=BF16), randn(2, 32, 4, dtype=BF16)


def delta_reference(q: Tensor, k: Tensor, v: Tensor, beta: Tensor, gate: Tensor) -> Tensor:
    """The delta rule on [heads, time, size], with unit keys and a decay for each value channel."""
    keys, state = F.normalize(k.float(), dim=-1), torch.zeros(len(q), k.shape[-1], v.shape[-1])
    rows = []
    for t in range(q.shape[1]):
        state = state * gate[:, t, None].float().exp()
        error = v[:, t].float() - torch.einsum("hk,hkv->hv", keys[:, t], state)
        state = state + torch.einsum("hk,hv->hkv", keys[:, t], beta[:, t, None].float() * error)
        rows.append(torch.einsum("hk,hkv->hv", q[:, t].float() * q.shape[-1] ** -0.5, state))
    return torch.stack(rows, 1).to(v.dtype)


def delta_kernel(
    q: Tensor, k: Tensor, v: Tensor, beta: Tensor, gate: Tensor, *, bug: bool = False
) -> Tensor:
    keys, state = F.normalize(k.float(), dim=-1), torch.zeros(len(q), k.shape[-1], v.shape[-1])
    out = torch.empty(v.shape, dtype=v.dtype)
    for t in range(q.shape[1]):
        key, value, rate = (
            keys[:, t, :, None],
            v[:, t, None].float(),
            beta[:, t, None, None].float(),
        )
        state *= gate[:, t, None].float().exp()
        if bug:
            key = rate * (key - (state * value).sum(2, keepdim=True))
        else:
            value = rate * (value - (state * key).sum(1, keepdim=True))
        state += key * value
        out[:, t] = (state * (q[:, t, :, None].float() * q.shape[-1] ** -0.5)).sum(1)
    return out


def delta_inputs(time: int) -> Inputs:
    q, k, v = (randn(seed, 2, time, 32, dtype=BF16) for seed in (1, 2, 3))
    return q, k, v, rand(4, 2, time), F.logsigmoid(randn(5, 2, time, 32))


BUGS = [
    Bug(
        "sliced_gradient_read_as_dense",
        GITHUB + "fla-org/flash-linear-attention/pull/871",
        "The convolution's backward pass has a dense tensor's strides built in for the incoming "
        "gradient, so it misreads a slice of a wider one.",
        convolution_backward_reference,
        convolution_backward_kernel,
        lambda: convolution_inputs(32),
        lambda: convolution_inputs(96),
        {"free": dict.fromkeys(["dy", "x"], "batch time channels") | {"w": "channels _"}},
        set="fresh-a",
    ),
    Bug(
        "delta_corrects_the_key",
        GITHUB + "fla-org/flash-linear-attention/issues/623",
        "With a gate on the values, the key is corrected by what the state gives for the value, "
        "instead of the other way round.",
        delta_reference,
        delta_kernel,
        lambda: delta_inputs(32),
        lambda: delta_inputs(4),
        {
            "free": dict.fromkeys(["q", "k", "v", "gate"], "heads time size")
            | {"beta": "heads time"},
            "fixed": ["beta", "gate"],
        },
        set="fresh-a",
    ),
]
