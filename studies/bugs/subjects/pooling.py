"""Pooling and resampling."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bug import Bug
from ..common import GITHUB, Inputs, cdiv, rand, randn


def adaptive_reference(x: Tensor, size: int) -> Tensor:
    return F.adaptive_max_pool2d(x, size)


def adaptive_kernel(x: Tensor, size: int, *, bug: bool) -> Tensor:
    """The report's wrong shape, for an output larger than the input, is not emulated."""
    for axis in (2, 3):
        n = x.shape[axis]
        if bug and n >= size:
            stride = n // size
            windows = [(i * stride, n - (size - 1 - i) * stride) for i in range(size)]
        else:
            windows = [(i * n // size, cdiv((i + 1) * n, size)) for i in range(size)]
        x = torch.stack([x.narrow(axis, a, b - a).amax(axis) for a, b in windows], axis)
    return x


def nearest_reference(x: Tensor, scale: float) -> Tensor:
    return F.interpolate(x, scale_factor=scale, mode="nearest")


class Nearest(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, scale: float, bug: bool) -> Tensor:
        ctx.shape, ctx.scale, ctx.bug = x.shape, scale, bug
        for axis in (2, 3):
            x = x.index_select(axis, (torch.arange(int(x.shape[axis] * scale)) / scale).long())
        return x

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        for axis in (2, 3):
            edges = torch.arange(ctx.shape[axis] + 1) * ctx.scale
            edges = (edges.floor() if ctx.bug else edges.ceil()).long().clamp(max=dy.shape[axis])
            spans = zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True)
            dy = torch.stack([dy.narrow(axis, a, b - a).sum(axis) for a, b in spans], axis)
        return dy, None, None


def nearest_kernel(x: Tensor, scale: float, *, bug: bool) -> Tensor:
    return Nearest.apply(x, scale, bug)


def pool_reference(x: Tensor, window: int, stride: int) -> Tensor:
    return F.avg_pool1d(x, window, stride)


def pool_kernel(x: Tensor, window: int, stride: int, *, bug: bool) -> Tensor:
    """The real accumulator is closed source: this one gives the reported negative means."""
    if not bug:
        return x.unfold(-1, window, stride).sum(-1) / window
    running, sums = torch.zeros(x.shape[:-1]), []
    for i in range(x.shape[-1]):
        running = running + x[..., i]
        if i >= window:
            running = running - x[..., i - window]
        sums.append(running)
    return torch.stack(sums[window - 1 :: stride], -1) / window


def loud_then_silent() -> Inputs:
    return F.pad(3.4e6 * rand(1, 1, 4, 2048), (0, 64)), 16, 1


BUGS = [
    Bug(
        "adaptive_pool_fixed_window",
        GITHUB + "pytorch/pytorch/issues/190064",
        "Adaptive pooling is run as an ordinary pool with one window and stride, which gives "
        "other windows when the output size does not divide the input's.",
        adaptive_reference,
        adaptive_kernel,
        lambda: (randn(1, 2, 8, 32, 32), 8),
        lambda: (randn(1, 2, 8, 5, 5), 3),
        {"free": {"x": "batch channels height width"}},
        set="search",
    ),
    Bug(
        "nearest_backward_wrong_pixel",
        GITHUB + "pytorch/pytorch/issues/38985",
        "The backward pass rounds each pixel's span of outputs down where it must round up, so "
        "in downsampling the gradient goes to a cell's last pixel and not its first.",
        nearest_reference,
        nearest_kernel,
        lambda: (randn(1, 2, 4, 16, 16), 2.0),
        lambda: (randn(1, 2, 4, 16, 16), 0.25),
        {"free": {"x": "batch channels height width"}, "backward": True},
        set="search",
    ),
    Bug(
        "pool_sum_carried_across_windows",
        GITHUB + "pytorch/pytorch/pull/180115",
        "One fp32 sum is carried along the row, so the rounding errors of earlier large values "
        "stay in later windows.",
        pool_reference,
        pool_kernel,
        lambda: (randn(1, 4, 8, 128), 2, 2),
        loud_then_silent,
        {"free": {"x": "batch channels length"}},
        set="causes",
    ),
]
