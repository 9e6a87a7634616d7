"""Seeded inputs, and memory as a kernel sees it."""

from typing import Any

import torch
from torch import Tensor

Inputs = tuple[Any, ...]
Pair = tuple[Tensor, Tensor]
BF16, FP16, FP8 = torch.bfloat16, torch.float16, torch.float8_e4m3fn
GITHUB = "https://github.com/"


def randn(seed: int, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


def rand(seed: int, *shape: int) -> Tensor:
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed))


def randint(seed: int, high: int, *shape: int) -> Tensor:
    return torch.randint(high, shape, generator=torch.Generator().manual_seed(seed))


def cdiv(a: int, b: int) -> int:
    return -(-a // b)


def next_power_of_two(n: int) -> int:
    return 1 << (n - 1).bit_length()


def grid(rows: int, columns: int, pitch: int) -> Tensor:
    """The offsets of a tile whose rows are `pitch` apart."""
    return torch.arange(rows)[:, None] * pitch + torch.arange(columns)


def load(x: Tensor, offsets: Tensor) -> Tensor:
    """Reads at offsets from x's pointer, with no mask.

    Past its storage lie another tensor's values: reals within 1 of zero, or integer zeros.
    """
    length = x.untyped_storage().nbytes() // x.element_size() - int(x.storage_offset())
    own = x.detach().as_strided((length,), (1,))[offsets.clamp(max=length - 1)]
    foreign = offsets.float().sin() if x.is_floating_point() else torch.zeros_like(offsets)
    return torch.where(offsets < length, own, foreign.to(x.dtype))


def tiled_product(a: Tensor, b: Tensor, block: int = 32) -> Tensor:
    """a @ b, added up in fp32 one tile of K at a time."""
    a, b = a.float(), b.float()
    total = a[..., :block] @ b[..., :block, :]
    for start in range(block, a.shape[-1], block):
        total += a[..., start : start + block] @ b[..., start : start + block, :]
    return total


def online_attention(scores: Tensor, v: Tensor, block: int = 32) -> Tensor:
    """softmax(scores) @ v in fp32, with a running maximum over tiles of keys."""
    top = torch.full((*scores.shape[:-1], 1), -torch.inf)
    weight, total = torch.zeros_like(top), torch.zeros(*scores.shape[:-1], v.shape[-1])
    for tile, values in zip(scores.split(block, -1), v.float().split(block, -2), strict=True):
        new_top = torch.maximum(top, tile.amax(-1, keepdim=True))
        shift = new_top.masked_fill(new_top == -torch.inf, 0)
        p, rescale = (tile - shift).exp(), (top - shift).exp()
        weight, total = weight * rescale + p.sum(-1, keepdim=True), total * rescale + p @ values
        top = new_top
    return total / weight
