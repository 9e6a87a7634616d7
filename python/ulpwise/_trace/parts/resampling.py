"""Adaptive pooling, and the gradients that autograd finds from a forward pass in parts."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import decomposition_table

from .table import PARTS, aten, stands_for, widened


def _adaptive_taps(x: Any, sizes: list[int], outside: float) -> tuple[Any, Any, Any]:
    """Each output's window along a last dimension, its places in x, and which of those count."""
    rank, places, counts = len(sizes), 0, torch.ones((), dtype=torch.bool, device=x.device)
    for dim, (extent, size) in enumerate(zip(x.shape[-rank:], sizes, strict=True)):
        outputs = torch.arange(size, device=x.device)[:, None]
        start, end = outputs * extent // size, -((outputs + 1) * -extent // size)
        at = start + torch.arange(int((end - start).max()), device=x.device)
        shape = [1] * (2 * rank)
        shape[dim], shape[rank + dim] = at.shape
        places = places * extent + at.minimum(end - 1).view(shape)
        counts = counts & (at < end).view(shape)
    places, counts = places.flatten(rank), counts.flatten(rank)  # type: ignore[attr-defined]
    return torch.where(counts, x.flatten(-rank)[..., places], outside), places, counts


@stands_for("_adaptive_avg_pool2d", "_adaptive_avg_pool3d")
def _adaptive_mean(x: Any, sizes: list[int]) -> Any:
    taps, _, counts = _adaptive_taps(widened(x), sizes, 0)
    return (taps.sum(-1) / counts.sum(-1)).to(x.dtype)


@stands_for("adaptive_max_pool2d", "adaptive_max_pool3d")
def _adaptive_max(x: Any, sizes: list[int]) -> Any:
    taps, places, _ = _adaptive_taps(x, sizes, -math.inf)
    values, chosen = taps.max(-1, True)
    return values[..., 0], places.expand_as(taps).gather(-1, chosen)[..., 0]


def _gradients(forward: Callable[..., Any], dy: Any, *inputs: Any) -> Any:
    with torch.overrides.enable_reentrant_dispatch(), torch.enable_grad():
        leaves = [x.detach().requires_grad_() for x in inputs]
        return torch.autograd.grad(forward(*leaves), leaves, dy, materialize_grads=True)


def _resampling_gradient(name: str, dy: Any, size: list[int], shape: list[int], *rest: Any) -> Any:
    forward = decomposition_table[getattr(aten, name).default]
    # A GPU adds an interpolation's shares by atomics, in the gradient's own type.
    terms = widened(dy) if "nearest" in name else dy
    return _gradients(lambda x: forward(x, size, *rest), terms, terms.new_zeros(shape))[0].to(
        dy.dtype
    )


for _name in (
    *(f"{kind}{n}d" for kind in ("upsample_nearest", "_upsample_nearest_exact") for n in (1, 2, 3)),
    *(f"upsample_{kind}" for kind in ("linear1d", "bilinear2d", "trilinear3d", "bicubic2d")),
):
    PARTS[f"{_name}_backward"] = functools.partial(_resampling_gradient, _name)
for _rank in (2, 3):
    PARTS[f"_adaptive_avg_pool{_rank}d_backward"] = lambda dy, x, rank=_rank: _gradients(
        lambda x: _adaptive_mean(x, dy.shape[-rank:]), dy, x
    )[0]
    PARTS[f"adaptive_max_pool{_rank}d_backward"] = lambda dy, x, _indices, rank=_rank: _gradients(
        lambda x: _adaptive_max(x, dy.shape[-rank:])[0], dy, x
    )[0]


def _gradient_of(name: str, dy: Any, x: Any, *rest: Any) -> Any:
    return _gradients(lambda x: decomposition_table[getattr(aten, name).default](x, *rest), dy, x)[
        0
    ]


for _name in ("softshrink", "hardshrink", *(f"replication_pad{n}d" for n in (1, 2, 3))):
    PARTS[f"{_name}_backward"] = functools.partial(_gradient_of, _name)


@stands_for("_cdist_backward")
def _distance_gradient(dy: Any, x: Any, y: Any, p: float, _distances: Any) -> Any:
    return _gradients(lambda x: PARTS["_cdist_forward"](x, y, p, None), dy, x)[0]


def _grid_place(at: Any, size: int, padding: int, aligns: bool) -> Any:
    """`padding` is 0 for zeros, 1 for the border and 2 for reflection."""
    place = (at + 1) / 2 * (size - 1) if aligns else ((at + 1) * size - 1) / 2
    if padding == 2 and size > 1:
        low, span = (0, size - 1) if aligns else (-0.5, size)
        place = low + span - ((place - low) % (2 * span) - span).abs()
    return place.clamp(0, size - 1) if padding else place


@stands_for("grid_sampler_3d")
def _sampled_volume(x: Any, grid: Any, is_nearest: int, padding: int, aligns: bool) -> Any:
    sides = []
    for size, at in zip(x.shape[2:], widened(grid).unbind(-1)[::-1], strict=True):
        place = _grid_place(at, size, padding, aligns)
        low = place.round() if is_nearest else place.floor()
        taps = [(low, 1)] if is_nearest else [(low, low + 1 - place), (low + 1, place - low)]
        sides.append([(i.long().clamp(0, size - 1), w * ((i >= 0) & (i < size))) for i, w in taps])
    batch, values = (
        torch.arange(len(x), device=x.device).view(-1, 1, 1, 1),
        widened(x).movedim(1, -1),
    )
    terms = [
        values[batch, i, j, k] * (a * b * c)[..., None]
        for (i, a), (j, b), (k, c) in itertools.product(*sides)
    ]
    return functools.reduce(torch.add, terms).movedim(-1, 1).to(x.dtype).contiguous()


def _sampling_gradients(forward: Callable[..., Any], dy: Any, x: Any, grid: Any, *rest: Any) -> Any:
    return _gradients(lambda x, grid: forward(x, grid, *rest[:3]), dy, x, grid)


for _rank, _forward in (2, decomposition_table[aten.grid_sampler_2d.default]), (3, _sampled_volume):
    PARTS[f"grid_sampler_{_rank}d_backward"] = functools.partial(_sampling_gradients, _forward)
