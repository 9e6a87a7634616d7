"""Operators that follow from sorting, or from comparing with all."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from .table import PARTS, aten, positions, stands_for, widened


def _ranked(x: Any, rank: Any, dim: int, keeps: bool) -> tuple[Any, Any]:
    """`rank` has the shape of x, with 1 along `dim`."""
    values, indices = (each.gather(dim, rank) for each in x.sort(dim))
    return (values, indices) if keeps else (values.squeeze(dim), indices.squeeze(dim))


def _rank_like(x: Any, dim: int, rank: int) -> Any:
    return torch.full_like(x.narrow(dim, 0, 1) if x.ndim else x, rank, dtype=torch.int64)


PARTS["kthvalue"] = lambda x, k, dim, keeps: _ranked(x, _rank_like(x, dim, k - 1), dim, keeps)


def _median(skips_nan: bool, x: Any, dim: int | None = None, keeps: bool = False) -> Any:
    if dim is None:
        return _median(skips_nan, x.reshape(-1), 0)[0] if x.numel() else x.new_full((), math.nan)
    count, length = (~x.isnan()).sum(dim, True), x.shape[dim] if x.ndim else 1
    middle = (count - 1).clamp(min=0) // 2
    return _ranked(
        x, middle if skips_nan else torch.where(count < length, count, middle), dim, keeps
    )


PARTS["median"] = functools.partial(_median, False)
PARTS["nanmedian"] = functools.partial(_median, True)


@stands_for("mode")
def _mode(x: Any, dim: int, keeps: bool) -> Any:
    rows = torch.atleast_1d(x).sort(dim).values.movedim(dim, -1)
    rank = (rows[..., None] == rows[..., None, :]).sum(-1).argmax(-1, True).movedim(-1, dim)
    return _ranked(x, rank if x.ndim else rank[0], dim, keeps)


def _running_extreme(extreme: Any, is_beyond: Any, x: Any, dim: int) -> Any:
    """By doubling. Of equal elements the last counts, and NaN is beyond all."""
    if not x.ndim or not x.numel():
        return x.clone(), torch.zeros_like(x, dtype=torch.int64)
    at = positions(x, dim)
    indices = at.expand_as(x)
    for power in range((x.shape[dim] - 1).bit_length()):
        back = (at.flatten() - 2**power).clamp(min=0)
        earlier = x.index_select(dim, back)
        indices = torch.where(
            is_beyond(x, earlier) | x.isnan(), indices, indices.index_select(dim, back)
        )
        x = extreme(x, earlier)
    return x.clone(), indices.clone()


PARTS["cummax"] = functools.partial(_running_extreme, torch.maximum, torch.ge)
PARTS["cummin"] = functools.partial(_running_extreme, torch.minimum, torch.le)


@stands_for("logcumsumexp")
def _running_log_sum(x: Any, dim: int) -> Any:
    if not x.ndim or not x.numel():
        return x.clone()
    at, rows = torch.arange(x.shape[dim], device=x.device), widened(x).movedim(dim, -1)
    terms = torch.where(at <= at[:, None], rows[..., None, :], -math.inf)
    return terms.logsumexp(-1).movedim(-1, dim).to(x.dtype)


@stands_for("searchsorted")
def _search(edges: Any, x: Any, in_32: bool, right: bool, side: str | None, _sorter: Any) -> Any:
    x = torch.as_tensor(x, device=edges.device)[..., None]
    edges = edges if edges.ndim == 1 else edges[..., None, :]
    is_past = ~(x < edges) if right or side == "right" else ~(x <= edges)
    return is_past.sum(-1, dtype=torch.int32 if in_32 else torch.int64)


PARTS["bucketize"] = lambda x, edges, in_32, right: _search(edges, x, in_32, right, None, None)


@stands_for("histc")
def _histogram(x: Any, bins: int, low: float, high: float) -> Any:
    x, ends = x.reshape(-1), (low, high) if low != high or not x.numel() else x.aminmax()
    low, high = (ends[0] - 1, ends[1] + 1) if ends[0] == ends[1] else ends
    places = ((x - low) * bins / (high - low)).long().clamp(0, bins - 1)
    return x.new_zeros(bins).index_put((places,), ((x >= low) & (x <= high)).to(x.dtype), True)


def _unique(unique: Callable[..., Any], x: Any, *rest: Any) -> Any:
    """Of real numbers, by way of their ranks."""
    if not x.is_floating_point():
        return NotImplemented
    values, places = x.reshape(-1).sort(stable=True)
    is_new = functional.pad(values[1:] != values[:-1], (1, 0), value=True)[: len(values)]
    ranks = torch.zeros_like(places).scatter(0, places, is_new.cumsum(0) - 1)
    found, *others = unique(ranks.view(x.shape), *rest)
    return values[is_new][found], *others


for _name in ("_unique2", "unique_dim", "unique_consecutive"):
    PARTS[_name] = functools.partial(_unique, getattr(aten, _name))
