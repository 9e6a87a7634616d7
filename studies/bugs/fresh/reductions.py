"""Reductions, scans and sorting."""

import torch
from torch import Tensor

from ..bug import Bug
from ..common import GITHUB, Pair, grid, load, rand, randint, randn


def product_reference(x: Tensor) -> Tensor:
    return x.prod(-1)


def product_kernel(x: Tensor, *, bug: bool = False) -> Tensor:
    assert not x.is_floating_point()
    threads = min(x.shape[-1], 1024)
    lanes = torch.ones(len(x), 1024, dtype=torch.int64)
    for tile in x.split(1024, -1):
        lanes[:, : tile.shape[-1]] *= tile
    if bug:
        lanes[:, threads : threads + -threads % 32] = 0
    return lanes.prod(-1)


def maximum_reference(x: Tensor) -> Tensor:
    return x.amax(0)


def maximum_kernel(x: Tensor, *, bug: bool = False) -> Tensor:
    combine = torch.fmax if bug else torch.maximum
    while len(x) > 1:
        half = (len(x) + 1) // 2
        x = combine(x[:half], x[-half:])
    return x[0].clone()


def sort_reference(x: Tensor) -> Tensor:
    return x.sort(-1).values


def sort_kernel(x: Tensor, *, bug: bool = False) -> Tensor:
    order = sorted(range(x.dim()), key=x.stride, reverse=True)
    pitches = [x.stride(axis) for axis in range(x.dim() - 1) if x.shape[axis] > 1]
    is_dense = x.permute(order).is_contiguous()
    if bug and is_dense and pitches and x.dim() - 1 in (order[0], order[-1]):
        length = x.shape[-1]
        offsets = grid(x.numel() // length, 1, min(pitches)) + torch.arange(length) * x.stride(-1)
        x = load(x, offsets).reshape(x.shape)
    return x.contiguous().sort(-1).values


def log_scan_reference(x: Tensor) -> Tensor:
    return x.float().logcumsumexp(-1).to(x.dtype)


def log_scan_kernel(x: Tensor, *, bug: bool = False) -> Tensor:
    y, reach = x.float(), 1
    while reach < x.shape[-1]:
        a, b = y[:, :-reach], y[:, reach:]
        low, high = torch.minimum(a, b), torch.maximum(a, b)
        joined = high + (low - high).exp().log1p()
        if not bug:
            joined = torch.where((low == high) & high.isinf(), high, joined)
        y, reach = torch.cat([y[:, :reach], joined], -1), 2 * reach
    return y.to(x.dtype, copy=True)


def running_maximum_reference(x: Tensor) -> Pair:
    values, indices = x.cummax(-1)
    return values, indices


def running_maximum_kernel(x: Tensor, *, bug: bool = False) -> Pair:
    rows, columns = x.shape
    values = load(x if bug else x.contiguous(), grid(rows, columns, columns))
    indices, reach = grid(rows, columns, 0), 1
    while reach < columns:
        earlier, later = values[:, :-reach], values[:, reach:]
        stays = later.isnan() | (later >= earlier)
        values[:, reach:] = torch.where(stays, later, earlier)
        indices[:, reach:] = torch.where(stays, indices[:, reach:], indices[:, :-reach])
        reach *= 2
    return values, indices


ROWS = {"free": {"x": "rows cols"}}

BUGS = [
    Bug(
        "idle_lanes_multiply_by_zero",
        GITHUB + "pytorch/pytorch/pull/187788",
        "A 64-bit product is shuffled across all 32 lanes of a group, and lanes that were not "
        "launched contribute zero.",
        product_reference,
        product_kernel,
        lambda: (1 + randint(1, 3, 8, 32),),
        lambda: (1 + randint(1, 3, 4, 20),),
        ROWS,
        set="fresh-b",
    ),
    Bug(
        "maximum_skips_nan",
        GITHUB + "ml-explore/mlx/issues/577",
        "The hardware's maximum prefers a number to a NaN, so a NaN in the input goes unreported.",
        maximum_reference,
        maximum_kernel,
        lambda: (randn(1, 32, 64),),
        lambda: (randn(1, 4, 8).masked_fill(rand(2, 4, 8) < 0.2, torch.nan),),
        ROWS,
        set="fresh-b",
    ),
    Bug(
        "sorted_rows_in_memory_order",
        GITHUB + "ml-explore/mlx/pull/4366",
        "Any tensor without gaps is walked with one pitch between rows, so if its outer axes are "
        "swapped the sorted rows land in each other's places.",
        sort_reference,
        sort_kernel,
        lambda: (randn(1, 4, 8, 32),),
        lambda: (randn(1, 3, 4, 8).transpose(0, 1),),
        {"free": {"x": "batch rows cols"}},
        set="fresh-a",
    ),
    Bug(
        "two_minus_infinities_give_nan",
        GITHUB + "pytorch/pytorch/issues/52213",
        "The parallel scan joins neighbours by their difference, which is NaN where both are minus "
        "infinity.",
        log_scan_reference,
        log_scan_kernel,
        lambda: (randn(1, 16, 128),),
        lambda: (randn(1, 2, 8).index_fill(1, torch.tensor([2, 3]), -torch.inf),),
        ROWS,
        set="fresh-b",
    ),
    Bug(
        "running_maximum_ignores_strides",
        GITHUB + "pytorch/pytorch/issues/42363",
        "The scan reads its input in the order of memory, whatever the strides.",
        running_maximum_reference,
        running_maximum_kernel,
        lambda: (randn(1, 16, 128),),
        lambda: (randn(1, 10, 4).T,),
        ROWS,
        set="fresh-b",
    ),
]
