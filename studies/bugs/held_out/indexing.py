"""Embeddings, caches and tables."""

from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bug import Bug
from ..common import BF16, GITHUB, Inputs, load, next_power_of_two, rand, randint, randn


def embedding_reference(weight: Tensor, indices: Tensor, padding: int) -> Tensor:
    return F.embedding(indices, weight, padding)


class Embedding(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, indices: Tensor, padding: int, bug: bool) -> Tensor:
        ctx.indices, ctx.shape = indices.flatten(), weight.shape
        is_sorting_path = indices.numel() > 768
        ctx.skipped = None if bug and is_sorting_path else padding % len(weight)
        return weight[indices]

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        rows, dweight = dy.float().reshape(-1, ctx.shape[1]), torch.zeros(ctx.shape)
        for index in ctx.indices.unique().tolist():
            if index != ctx.skipped:
                dweight[index] = rows[ctx.indices == index].sum(0)
        return dweight.to(dy.dtype), None, None, None


def embedding_kernel(weight: Tensor, indices: Tensor, padding: int, *, bug: bool = False) -> Tensor:
    assert -len(weight) <= padding < len(weight) and indices.min() >= 0
    return Embedding.apply(weight, indices, padding, bug)


def bag_reference(weight: Tensor, indices: Tensor, offsets: Tensor) -> Tensor:
    """Sums of embeddings. The last offset is the last bag's end."""
    rows = F.embedding(indices, weight)
    return torch.stack([rows[start:end].sum(0) for start, end in pairwise(offsets.tolist())])


def bag_kernel(weight: Tensor, indices: Tensor, offsets: Tensor, *, bug: bool = False) -> Tensor:
    edges = offsets.tolist()
    assert edges[0] == 0 and edges == sorted(edges) and edges[-1] <= len(indices)
    if bug:
        edges[-1] = len(indices)
    sums = [weight[indices[start:end]].float().sum(0) for start, end in pairwise(edges)]
    return torch.stack(sums).to(weight.dtype)


def bag_inputs(count: int, *offsets: int) -> Inputs:
    return randn(1, 100, 32), randint(2, 100, count), torch.tensor(offsets)


def cache_reference(key: Tensor, cache: Tensor, slots: Tensor) -> None:
    """The cache is [pages, tokens, heads, size]."""
    cache[slots // cache.shape[1], slots % cache.shape[1]] = key


def cache_kernel(key: Tensor, cache: Tensor, slots: Tensor, *, bug: bool = False) -> None:
    page, heads, size = cache.shape[1:]
    assert size == 1 or cache.stride(-1) == 1
    head_stride = size if bug else cache.stride(2)
    for row, slot in zip(key, slots.tolist(), strict=True):
        cache[slot // page, slot % page].as_strided((heads, size), (head_stride, 1)).copy_(row)


def cache_inputs(pitch: int) -> Inputs:
    cache = randn(2, 4, 16, 4, pitch, dtype=BF16)[..., :32]
    return randn(1, 8, 4, 32, dtype=BF16), cache, rand(3, 64).argsort()[:8].clone()


def rope_reference(x: Tensor, table: Tensor, positions: Tensor) -> Tensor:
    """Each row of the table holds a position's cosines, and then its sines."""
    cos, sin = table[positions, None].float().unflatten(-1, (2, -1)).unbind(-2)
    a, b = x.float().unflatten(-1, (2, -1)).unbind(-2)
    return torch.cat([a * cos - b * sin, b * cos + a * sin], -1).to(x.dtype)


def rope_kernel(x: Tensor, table: Tensor, positions: Tensor, *, bug: bool = False) -> Tensor:
    size = x.shape[-1]
    assert size % 2 == 0 and table.shape[1] == size and positions.min() >= 0
    offsets = positions[:, None, None] * size + torch.arange(size // 2)
    sines = (next_power_of_two(size) if bug else size) // 2
    cos, sin = (load(table.contiguous(), offsets + start).float() for start in (0, sines))
    a, b = x.float().chunk(2, -1)
    return torch.cat([a * cos - b * sin, b * cos + a * sin], -1).to(x.dtype)


def rope_inputs(size: int) -> Inputs:
    angles = torch.arange(128)[:, None] * 10000 ** (-torch.arange(0, size, 2) / size)
    table = torch.cat([angles.cos(), angles.sin()], -1).to(BF16)
    return randn(1, 16, 4, size, dtype=BF16), table, randint(2, 128, 16)


BUGS = [
    Bug(
        "padding_row_gets_gradient",
        GITHUB + "pytorch/pytorch/issues/26302",
        "The backward pass for many indices, which sorts them, does not skip the padding index.",
        embedding_reference,
        embedding_kernel,
        lambda: (randn(1, 100, 32), randint(2, 100, 4, 32), 0),
        lambda: (randn(1, 10, 5), randint(2, 10, 40, 21), 0),
        {"free": {"weight": "_ size", "indices": "batch tokens"}, "backward": True},
        set="held-out-search",
    ),
    Bug(
        "last_bag_runs_to_the_end",
        GITHUB + "pytorch/pytorch/pull/190062",
        "The last offset is never read, so indices that follow it are added to the last bag.",
        bag_reference,
        bag_kernel,
        lambda: bag_inputs(32, 0, 5, 12, 24, 32),
        lambda: bag_inputs(8, 0, 2, 5),
        {"free": {"weight": "_ size"}, "fixed": ["offsets"]},
        set="held-out-causes",
    ),
    Bug(
        "cache_heads_taken_as_packed",
        GITHUB + "vllm-project/vllm-xpu-kernels/pull/429",
        "A token's heads are copied into the cache as one run, whatever the cache's stride between "
        "heads.",
        cache_reference,
        cache_kernel,
        lambda: cache_inputs(32),
        lambda: cache_inputs(64),
        {"free": {"key": "_ heads size", "cache": "_ _ heads size"}, "fixed": ["slots"]},
        set="held-out-causes",
    ),
    Bug(
        "sines_at_padded_offset",
        GITHUB + "vllm-project/vllm-ascend/pull/15688",
        "The sines are read from half of the padded size into the table's row, which is the wrong "
        "place unless the rotary size is a power of two.",
        rope_reference,
        rope_kernel,
        lambda: rope_inputs(64),
        lambda: rope_inputs(96),
        {
            "free": {"x": "tokens heads size", "table": "_ size", "positions": "tokens"},
            "fixed": ["table"],
        },
        set="held-out-causes",
    ),
]
