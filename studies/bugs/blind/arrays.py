"""Convolution, pooling, scattering and a pointwise function."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bug import Bug
from ..common import FP16, GITHUB, Inputs, cdiv, rand, randint, randn


def spread_reference(x: Tensor, w: Tensor, stride: int) -> Tensor:
    return F.conv_transpose1d(x.float(), w.float(), stride=stride).to(x.dtype)


def spread_kernel(x: Tensor, w: Tensor, stride: int, *, bug: bool = False) -> Tensor:
    assert stride > 0 and x.dtype in (FP16, torch.float32)
    length, taps, kind = x.shape[2], w.shape[2], x.dtype if bug else torch.float64
    corner = (torch.arange((length - 1) * stride + taps) - (taps - 1)).to(kind)
    total = torch.zeros(len(x), w.shape[1], len(corner))
    for tap in range(taps):
        place = (corner + tap) / stride
        is_used = (place >= 0) & (place < length) & (place.frac() == 0)
        taken = x.float()[..., place.masked_fill(~is_used, 0).long().clamp(max=length - 1)]
        total += (w[..., taps - 1 - tap].float().T @ taken).masked_fill(~is_used, 0)
    return total.to(x.dtype)


def spread_inputs(length: int, dtype: torch.dtype) -> Inputs:
    return randn(1, 2, 8, length, dtype=dtype), randn(2, 8, 4, 4, dtype=dtype), 2


def pool_reference(x: Tensor, size: int) -> Tensor:
    return F.max_pool3d(x.float(), size).to(x.dtype)


def pool_kernel(x: Tensor, size: int, *, bug: bool = False) -> Tensor:
    assert 0 < size <= min(x.shape[2:])
    windows = x.unfold(2, size, size).unfold(3, size, size).unfold(4, size, size).flatten(5)
    out = windows.max(5).values
    height, width = out.shape[3:]
    down, across = (width, height) if bug else (height, width)
    has_row = torch.arange(height)[:, None] < cdiv(down, 8) * 8
    has_thread = has_row & (torch.arange(width) < cdiv(across, 32) * 32)
    return torch.where(has_thread, out, out.detach())


def scatter_reference(x: Tensor, index: Tensor, source: Tensor) -> Tensor:
    return x.float().scatter_reduce(0, index, source.float(), "sum").to(x.dtype)


def scatter_kernel(x: Tensor, index: Tensor, source: Tensor, *, bug: bool = False) -> Tensor:
    assert len(index) <= len(source) and index.shape[1] <= min(x.shape[1], source.shape[1])
    assert index.min() >= 0 and index.max() < len(x)
    flat, width = torch.arange(index.numel()), source.shape[1] if bug else index.shape[1]
    row, col = flat // width, flat % width
    place = index.flatten() * x.shape[1] + col
    inside = place < x.numel()
    out = x.float().flatten().index_add(0, place[inside], source[row, col][inside].float())
    return out.view(x.shape).to(x.dtype)


def log1p_reference(x: Tensor) -> Tensor:
    return x.float().log1p().to(x.dtype)


def log1p_kernel(x: Tensor, *, bug: bool = False) -> Tensor:
    h = x.float()
    u = 1 + h
    out = torch.where(u == 1, h, u.log() * (h / (u - 1)))
    return (out if bug else torch.where(u == torch.inf, u, out)).to(x.dtype)


BUGS = [
    Bug(
        "transposed_positions_counted_in_half",
        GITHUB + "microsoft/onnxruntime/issues/28976",
        "The input position for each tap is worked out in the tensor's own type, and fp16 cannot "
        "count past 2048.",
        spread_reference,
        spread_kernel,
        lambda: spread_inputs(32, torch.float32),
        lambda: spread_inputs(1500, FP16),
        {"free": {"x": "batch inputs length", "w": "inputs outputs taps"}},
    ),
    Bug(
        "pool_gradient_grid_on_its_side",
        GITHUB + "pytorch/pytorch/pull/36820",
        "The backward launch gets the output's height and width the wrong way round, so the far "
        "end of an oblong output passes no gradient back.",
        pool_reference,
        pool_kernel,
        lambda: (randn(1, 2, 3, 8, 8, 8).requires_grad_(), 2),
        lambda: (randn(1, 1, 2, 4, 40, 8).requires_grad_(), 2),
        {"free": {"x": "batch channels depth height width"}, "backward": True},
    ),
    Bug(
        "index_unravelled_by_source_width",
        GITHUB + "flagos-ai/FlagGems/pull/3458",
        "Positions in the index are split into row and column by the source's width, which is "
        "wrong when the index is the narrower.",
        scatter_reference,
        scatter_kernel,
        lambda: (randn(1, 16, 32), randint(2, 16, 8, 32), randn(3, 8, 32)),
        lambda: (randn(1, 16, 32), randint(2, 16, 8, 20), randn(3, 8, 32)),
        {"free": {"x": "rows cols", "index": "n m", "source": "source_rows source_cols"}},
    ),
    Bug(
        "log1p_correction_divides_infinities",
        GITHUB + "ml-explore/mlx/issues/574",
        "The factor that makes up for rounding one plus x is infinity over infinity for an "
        "infinite x, which gives NaN.",
        log1p_reference,
        log1p_kernel,
        lambda: (rand(1, 1024),),
        lambda: (torch.tensor([0.25, -0.75, 3, torch.inf]),),
        {"free": {"x": "n"}},
    ),
]
