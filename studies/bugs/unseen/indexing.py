"""Gathers, scatters, caches and bins."""

from typing import Any

import torch
from torch import Tensor

from ..bug import Bug
from ..common import FP16, GITHUB, Inputs, load, rand, randint, randn


def bucket_reference(x: Tensor, edges: Tensor) -> Tensor:
    return torch.bucketize(x.contiguous(), edges.contiguous())


def bucket_kernel(x: Tensor, edges: Tensor, *, bug: bool = False) -> Tensor:
    assert (edges[1:] >= edges[:-1]).all() and not edges.isnan().any()
    out = torch.zeros_like(x, dtype=torch.int64)
    flat = out.flatten()
    flat.copy_(len(edges) - (edges >= x.flatten()[:, None]).sum(1))
    return (out if bug else flat).reshape(x.shape)


def pick_reference(x: Tensor, index: Tensor) -> Tensor:
    return x[:, index]


class Pick(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, index: Tensor, bug: bool) -> Tensor:
        ctx.index, ctx.shape, ctx.bug = index, x.shape, bug
        return x.index_select(1, index)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        dx, rows = torch.zeros(ctx.shape), slice(65535 if ctx.bug else None)
        dx[rows].index_add_(1, ctx.index, dy[rows].float())
        return dx.to(dy.dtype), None, None


def pick_kernel(x: Tensor, index: Tensor, *, bug: bool = False) -> Tensor:
    assert index.min() >= -x.shape[1] and index.max() < x.shape[1]
    return Pick.apply(x, index % x.shape[1], bug)


def pick_inputs(rows: int, cols: int, count: int) -> Inputs:
    return randn(1, rows, cols).requires_grad_(), randint(2, cols, count)


def drop_reference(x: Tensor, index: Tensor, updates: Tensor) -> Tensor:
    """Adds rows to each matrix of a batch. An update for a row past the last is dropped."""
    is_kept = index < x.shape[1]
    places = is_kept.nonzero()[:, 0], index[is_kept]
    return x.float().index_put(places, updates.float()[is_kept], True).to(x.dtype)


def drop_kernel(x: Tensor, index: Tensor, updates: Tensor, *, bug: bool = False) -> Tensor:
    batch, rows, _ = x.shape
    assert index.min() >= 0
    places = torch.arange(batch)[:, None] * rows + index
    is_kept = places < batch * rows if bug else index < rows
    total = x.float().flatten(0, 1).index_add(0, places[is_kept], updates.float()[is_kept])
    return total.reshape(x.shape).to(x.dtype)


def drop_inputs(high: int) -> Inputs:
    return randn(1, 4, 16, 32), randint(2, high, 4, 8), randn(3, 4, 8, 32)


def cache_reference(key: Tensor, cache: Tensor, slots: Tensor) -> None:
    """Keys past the last slot are padding."""
    cache[slots] = key[: len(slots)]


def cache_kernel(key: Tensor, cache: Tensor, slots: Tensor, *, bug: bool = False) -> None:
    assert slots.min() >= 0 and len(slots.unique()) == len(slots) <= len(key)
    tokens = torch.arange(len(key) if bug else len(slots))
    for token, slot in enumerate(load(slots.contiguous(), tokens).tolist()):
        cache[slot] = key[token]


def cache_inputs(tokens: int) -> Inputs:
    slots = rand(3, 64).argsort()[:tokens].clone()
    return randn(1, 16, 4, 32, dtype=FP16), randn(2, 64, 4, 32, dtype=FP16), slots


def bin_reference(x: Tensor, bins: int, low: float, high: float) -> Tensor:
    """Bin 0 is for what lies under the range, and the one after the last for what lies over."""
    return (((x.double() - low) * bins / (high - low)).floor() + 1).clamp(0, bins + 1).long()


def bin_kernel(x: Tensor, bins: int, low: float, high: float, *, bug: bool = False) -> Tensor:
    assert bins > 0 and low < high and not x.isnan().any()
    if bug and not x.is_floating_point():
        low, high = int(low), int(high)
    place = (x.double() - low) * bins / (high - low)
    return place.clamp(-1, bins).floor().long() + 1


BUGS = [
    Bug(
        "results_left_in_a_flattened_copy",
        GITHUB + "flagos-ai/FlagGems/pull/4831",
        "The output inherits a permuted input's layout, so flattening it makes a copy, which gets "
        "the results while the unwritten original is returned.",
        bucket_reference,
        bucket_kernel,
        lambda: (randn(1, 16, 64), torch.linspace(-2, 2, 9)),
        lambda: (randn(1, 8, 6).T, torch.linspace(-2, 2, 9)),
        {"free": {"x": "rows cols"}, "fixed": ["edges"]},
    ),
    Bug(
        "gradient_ends_at_the_grid_limit",
        GITHUB + "pytorch/pytorch/issues/22843",
        "The backward scatter has a block for each leading row and at most 65535 blocks, so later "
        "rows get no gradient.",
        pick_reference,
        pick_kernel,
        lambda: pick_inputs(16, 32, 8),
        lambda: pick_inputs(65540, 4, 2),
        {"free": {"x": "rows _", "index": "count"}, "backward": True},
    ),
    Bug(
        "dropped_update_spills_to_next_matrix",
        GITHUB + "tillahoffmann/jax-mps/issues/240",
        "A row's number is not checked against its own axis, so an update that should be dropped "
        "is made in the next matrix of the batch.",
        drop_reference,
        drop_kernel,
        lambda: drop_inputs(16),
        lambda: drop_inputs(20),
        {"free": {"x": "batch rows size", "index": "batch count", "updates": "batch count size"}},
    ),
    Bug(
        "padding_keys_enter_the_cache",
        GITHUB + "vllm-project/vllm/pull/13922",
        "The count of tokens is taken from the padded keys and not from the slots, so the padding "
        "is stored at whatever follows the slot list.",
        cache_reference,
        cache_kernel,
        lambda: cache_inputs(16),
        lambda: cache_inputs(13),
        {"free": {"key": "_ heads size", "cache": "_ heads size"}, "fixed": ["slots"]},
    ),
    Bug(
        "bounds_take_the_integer_type",
        GITHUB + "scikit-hep/cuda-histogram/pull/65",
        "The range's ends are converted to the data's type, so with integer data they lose their "
        "fractions.",
        bin_reference,
        bin_kernel,
        lambda: (randn(1, 1024), 10, -3.0, 3.0),
        lambda: (torch.arange(12), 5, 0.5, 10.5),
        {"free": {"x": "n"}},
    ),
]
