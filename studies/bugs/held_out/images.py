"""Pooling and sampling of images."""

from itertools import product
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bug import Bug
from ..common import FP16, GITHUB, Inputs, cdiv, rand, randn


def channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)


def is_channels_last(x: Tensor) -> bool:
    return x.is_contiguous(memory_format=torch.channels_last) and not x.is_contiguous()


def average_reference(x: Tensor, size: int, stride: int, padding: int, ceil_mode: bool) -> Tensor:
    return F.avg_pool2d(x, size, stride, padding, ceil_mode)


class AveragePool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, window: Inputs, unpadded: bool, unclipped: bool) -> Tensor:
        ctx.shape, ctx.window, ctx.unpadded, ctx.unclipped = x.shape, window, unpadded, unclipped
        return F.avg_pool2d(x.float(), *window).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        size, stride, padding, _ = ctx.window
        members, counts = [], []
        for axis in (-2, -1):
            starts = torch.arange(dy.shape[axis])[:, None] * stride
            pixels = torch.arange(ctx.shape[axis]) + (0 if ctx.unpadded else padding)
            members.append(((pixels >= starts) & (pixels < starts + size)).float())
            counts.append((ctx.shape[axis] + 2 * padding - starts).clamp(max=size))
        shares = dy.float() / (size * size if ctx.unclipped else counts[0] * counts[1].T)
        return (members[0].T @ shares @ members[1]).to(dy.dtype), None, None, None


def layout_kernel(
    x: Tensor, size: int, stride: int, padding: int, ceil_mode: bool, *, bug: bool = False
) -> Tensor:
    window = size, stride, padding, ceil_mode
    return AveragePool.apply(x, window, bug and is_channels_last(x), False)


def overhang_kernel(
    x: Tensor, size: int, stride: int, padding: int, ceil_mode: bool, *, bug: bool = False
) -> Tensor:
    return AveragePool.apply(x, (size, stride, padding, ceil_mode), False, bug)


def adaptive_reference(x: Tensor, size: int) -> Tensor:
    return F.adaptive_max_pool2d(x, size)


def adaptive_kernel(x: Tensor, size: int, *, bug: bool = False) -> Tensor:
    def span(i: int, length: int) -> slice:
        return slice(i * length // size, cdiv((i + 1) * length, size))

    batch, channels, height, width = x.shape
    y = torch.empty(batch, channels, size, size, dtype=x.dtype)
    for i, j in product(range(size), repeat=2):
        y[..., i, j] = x[..., span(i, height), span(j, width)].amax((-2, -1))
    if not is_channels_last(x):
        return y
    return y.view(batch, size, size, channels).permute(0, 3, 1, 2) if bug else channels_last(y)


def sample_reference(x: Tensor, grid: Tensor) -> Tensor:
    return F.grid_sample(x.float(), grid.float(), align_corners=False).to(x.dtype)


def sample_kernel(x: Tensor, grid: Tensor, *, bug: bool = False) -> Tensor:
    batch, channels, height, width = x.shape
    at = ((grid.float() + 1) * torch.tensor([width, height]) - 1) / 2
    if bug:
        at = at.to(x.dtype).float()
    low, pixels = at.floor(), x.float().permute(0, 2, 3, 1)
    weights, image = (low + 1 - at, at - low), torch.arange(batch)[:, None, None]
    total = torch.zeros(*grid.shape[:3], channels)
    for down, right in product((0, 1), repeat=2):
        column, row = low[..., 0].long() + right, low[..., 1].long() + down
        is_inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
        values = pixels[image, row.clamp(0, height - 1), column.clamp(0, width - 1)]
        weight = weights[right][..., 0] * weights[down][..., 1]
        total += torch.where(is_inside[..., None], values * weight[..., None], 0)
    return total.permute(0, 3, 1, 2).contiguous().to(x.dtype)


def sample_inputs(channels: int, size: int) -> Inputs:
    return randn(1, 2, channels, size, size, dtype=FP16), (2 * rand(2, 2, 8, 8, 2) - 1).half()


IMAGE = {"x": "batch channels height width"}


BUGS = [
    Bug(
        "pool_gradient_ignores_padding",
        GITHUB + "pytorch/pytorch/issues/188344",
        "The channels-last backward pass does not add the padding to a pixel's coordinates, so it "
        "collects the gradients of the wrong windows.",
        average_reference,
        layout_kernel,
        lambda: (randn(1, 2, 4, 16, 16), 3, 2, 1, False),
        lambda: (channels_last(randn(1, 1, 2, 4, 4)), 2, 1, 1, False),
        {"free": IMAGE, "backward": True},
        set="held-out-causes",
    ),
    Bug(
        "overhang_divided_by_full_window",
        GITHUB + "pytorch/pytorch/issues/198119",
        "The backward pass divides by the whole window's size, also where ceil_mode lets the last "
        "window hang over the edge.",
        average_reference,
        overhang_kernel,
        lambda: (randn(1, 2, 4, 16, 16), 3, 2, 1, False),
        lambda: (randn(1, 1, 2, 6, 6), 3, 2, 0, True),
        {"free": IMAGE, "backward": True},
        set="held-out-search",
    ),
    Bug(
        "output_written_channels_first",
        GITHUB + "pytorch/pytorch/issues/67239",
        "The output takes the input's channels-last layout, and the kernel fills it as if it were "
        "contiguous.",
        adaptive_reference,
        adaptive_kernel,
        lambda: (randn(1, 2, 4, 16, 16), 4),
        lambda: (channels_last(randn(1, 2, 3, 6, 6)), 2),
        {"free": IMAGE},
        set="held-out-causes",
    ),
    Bug(
        "coordinates_rounded_to_half",
        GITHUB + "pytorch/pytorch/pull/96586",
        "The source coordinates are rounded to the input's fp16 before the bilinear weights are "
        "taken from them.",
        sample_reference,
        sample_kernel,
        lambda: sample_inputs(4, 16),
        lambda: sample_inputs(1, 100),
        {"free": IMAGE | {"grid": "batch rows cols _"}},
        set="held-out-causes",
    ),
]
