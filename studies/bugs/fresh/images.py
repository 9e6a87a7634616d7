"""Pooling, resizing and convolutions."""

from itertools import product
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bug import Bug
from ..common import FP16, GITHUB, Inputs, cdiv, grid, load, randn


def average_reference(x: Tensor, size: int, stride: int, before: int, after: int) -> Tensor:
    """The padding counts towards the divisor."""
    return F.avg_pool1d(F.pad(x.float(), (before, after)), size, stride).to(x.dtype)


def average_kernel(
    x: Tensor, size: int, stride: int, before: int, after: int, *, bug: bool = False
) -> Tensor:
    length = x.shape[-1]
    assert stride > 0 and 0 <= before < size and 0 <= after < size <= before + length + after
    taps = grid((before + length + after - size) // stride + 1, size, stride) - before
    values = x.float()[..., taps.clamp(0, length - 1)].masked_fill((taps < 0) | (taps >= length), 0)
    counts = (taps < length + (before if bug else after)).sum(-1)
    return (values.sum(-1) / counts).to(x.dtype)


def maximum_reference(x: Tensor, size: int, stride: int, padding: int, dilation: int) -> Tensor:
    return F.max_pool1d(x, size, stride, padding, dilation)


def maximum_kernel(
    x: Tensor, size: int, stride: int, padding: int, dilation: int, *, bug: bool = False
) -> Tensor:
    length, span = x.shape[-1], (size - 1) * dilation + 1
    assert min(size, stride, dilation) > 0 and 0 <= 2 * padding <= size
    assert span <= length + 2 * padding
    starts = torch.arange(-padding, length + padding - span + 1, stride)[:, None]
    taps = (starts.clamp(min=0) if bug else starts) + dilation * torch.arange(size)
    is_outside = (taps < 0) | (taps >= (starts + span).clamp(max=length))
    return x[..., taps.clamp(0, length - 1)].masked_fill(is_outside, -torch.inf).amax(-1)


def pool_regions(x: Tensor, regions: Tensor, bins: int, is_rounded: bool) -> Tensor:
    def spans(first: int, last: int) -> list[slice]:
        extent = max(last - first + 1, 1)
        edges = [(i * extent // bins, cdiv((i + 1) * extent, bins)) for i in range(bins)]
        if is_rounded:
            marks = torch.arange(bins + 1) * (torch.tensor(float(extent)) / bins)
            edges = [(int(marks[i].floor()), int(marks[i + 1].ceil())) for i in range(bins)]
        return [slice(max(first + start, 0), max(first + end, 0)) for start, end in edges]

    y = torch.zeros(len(regions), len(x), bins * bins, dtype=x.dtype)
    for region, (left, top, right, bottom) in enumerate(regions.tolist()):
        for cell, (rows, columns) in enumerate(product(spans(top, bottom), spans(left, right))):
            if x[:, rows, columns].numel():
                y[region, :, cell] = x[:, rows, columns].amax((1, 2))
    return y.unflatten(-1, (bins, bins))


def region_reference(x: Tensor, regions: Tensor, bins: int) -> Tensor:
    """A region is (left, top, right, bottom), ends included. A bin off the image gives zero."""
    return pool_regions(x, regions, bins, False)


def region_kernel(x: Tensor, regions: Tensor, bins: int, *, bug: bool = False) -> Tensor:
    assert bins > 0
    return pool_regions(x, regions, bins, bug)


def bilinear_reference(x: Tensor, factor: int) -> Tensor:
    return F.interpolate(x.float(), scale_factor=factor, mode="bilinear").to(x.dtype)


class Bilinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, factor: int, bug: bool) -> Tensor:
        ctx.shape, ctx.factor, ctx.bug = x.shape, factor, bug
        return bilinear_reference(x, factor)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        height, width = ctx.shape[2:]
        g = dy.float().contiguous()
        if ctx.bug and min(height, width, ctx.factor) > 1:
            points = (2 * torch.arange(g.shape[-1]) + 1) * width
            columns = torch.div(points - height, 2 * width, rounding_mode="trunc")
            offsets = grid(g.numel() // len(points), 1, len(points)) + columns
            g = load(g, offsets.clamp(min=0)).reshape(g.shape)
        with torch.enable_grad():
            x = torch.zeros(ctx.shape, requires_grad=True)
            (dx,) = torch.autograd.grad(bilinear_reference(x, ctx.factor), x, g)
        return dx.to(dy.dtype), None, None


def bilinear_kernel(x: Tensor, factor: int, *, bug: bool = False) -> Tensor:
    assert factor > 0
    return Bilinear.apply(x, factor, bug)


def data_gradient_reference(dy: Tensor, w: Tensor, stride: int) -> Tensor:
    return F.conv_transpose2d(dy.float(), w.float(), stride=stride).to(dy.dtype)


def data_gradient_kernel(dy: Tensor, w: Tensor, stride: int, *, bug: bool = False) -> Tensor:
    assert stride > 0
    rows, columns = ((length - 1) * stride + 1 for length in dy.shape[2:])
    dx = torch.zeros(len(dy), w.shape[1], rows + w.shape[2] - 1, columns + w.shape[3] - 1)
    for i, j in product(range(w.shape[2]), range(w.shape[3])):
        if not bug or i % stride == j % stride == 0:
            part = torch.einsum("nohw,oc->nchw", dy.float(), w[:, :, i, j].float())
            dx[:, :, i : i + rows : stride, j : j + columns : stride] += part
    return dx.to(dy.dtype)


def data_gradient_inputs(stride: int) -> Inputs:
    return randn(1, 2, 16, 14, 14, dtype=FP16), randn(2, 16, 8, 3, 3, dtype=FP16) / 8, stride


def grouped_reference(x: Tensor, w: Tensor, stride: int) -> Tensor:
    groups = x.shape[1] // w.shape[1]
    return F.conv2d(x.float(), w.float(), stride=stride, padding=1, groups=groups).to(x.dtype)


class GroupedConvolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, w: Tensor, stride: int, bug: bool) -> Tensor:
        ctx.save_for_backward(x, w)
        ctx.stride, ctx.bug = stride, bug
        return grouped_reference(x, w, stride)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, w = ctx.saved_tensors
        g, filters, groups = dy.float(), w.float(), x.shape[1] // w.shape[1]
        dw = torch.nn.grad.conv2d_weight(x.float(), w.shape, g, ctx.stride, 1, 1, groups)
        if ctx.bug and ctx.stride > 1 and groups > 1:
            # Stored as [input channel, row, column, output channel of its group].
            stored = filters.unflatten(0, (groups, -1)).permute(0, 2, 3, 4, 1).contiguous()
            dense = load(stored, torch.arange(groups * w.numel()))
            filters, groups = dense.view(x.shape[1], *w.shape[2:], -1).permute(3, 0, 1, 2), 1
        dx = torch.nn.grad.conv2d_input(x.shape, filters, g, ctx.stride, 1, 1, groups)
        return dx.to(x.dtype), dw.to(w.dtype), None, None


def grouped_kernel(x: Tensor, w: Tensor, stride: int, *, bug: bool = False) -> Tensor:
    assert stride > 0 and x.shape[1] % w.shape[1] == 0
    return GroupedConvolution.apply(x, w, stride, bug)


BUGS = [
    Bug(
        "end_padding_taken_from_start",
        GITHUB + "microsoft/onnxruntime/pull/29631",
        "The padding before an axis stands for the padding after it too, so with uneven padding "
        "the last windows get the wrong divisor.",
        average_reference,
        average_kernel,
        lambda: (randn(1, 2, 8, 32), 3, 2, 1, 1),
        lambda: (randn(1, 1, 2, 10), 7, 3, 0, 3),
        {"free": {"x": "batch channels length"}},
        set="fresh-a",
    ),
    Bug(
        "dilated_window_starts_at_zero",
        GITHUB + "microsoft/onnxruntime/issues/29637",
        "A window that begins in the padding is moved to begin at zero, which takes a dilated "
        "window's taps off their lattice.",
        maximum_reference,
        maximum_kernel,
        lambda: (randn(1, 2, 8, 32), 3, 2, 1, 1),
        lambda: (randn(1, 2, 4, 9), 2, 1, 1, 2),
        {"free": {"x": "batch channels length"}},
        set="fresh-b",
    ),
    Bug(
        "bin_edges_from_rounded_quotient",
        GITHUB + "PaddlePaddle/Paddle/pull/10700",
        "A bin's edges are multiples of a quotient rounded to fp32, so an edge that should be a "
        "whole number can be rounded out by one pixel.",
        region_reference,
        region_kernel,
        lambda: (randn(1, 8, 32, 32), torch.tensor([[0, 0, 15, 15], [4, 8, 27, 30]]), 7),
        lambda: (randn(1, 4, 64, 64), torch.tensor([[0, 0, 56, 56]]), 7),
        {"free": {"x": "channels height width", "regions": "count _"}},
        set="fresh-a",
    ),
    Bug(
        "column_offset_by_height",
        GITHUB + "intel/torch-xpu-ops/pull/4380",
        "The backward pass subtracts the height, not the width, to find a column of the incoming "
        "gradient, which is another column if the image is taller than wide.",
        bilinear_reference,
        bilinear_kernel,
        lambda: (randn(1, 2, 3, 16, 16), 2),
        lambda: (randn(1, 1, 2, 8, 5), 2),
        {"free": {"x": "batch channels height width"}, "backward": True},
        set="fresh-a",
    ),
    Bug(
        "only_first_stride_phase",
        GITHUB + "ROCm/rocm-libraries/pull/7732",
        "Of the products that make up a strided convolution's data gradient only the first is run, "
        "so the pixels of the other phases stay zero.",
        data_gradient_reference,
        data_gradient_kernel,
        lambda: data_gradient_inputs(1),
        lambda: data_gradient_inputs(2),
        {"free": {"dy": "batch outputs height width", "w": "outputs inputs _ _"}},
        set="fresh-a",
    ),
    Bug(
        "strided_gradient_ignores_groups",
        GITHUB + "ml-explore/mlx/pull/3800",
        "With a stride above one, the input's gradient goes to a kernel that knows no groups and "
        "reads the grouped filters as dense ones.",
        grouped_reference,
        grouped_kernel,
        lambda: (randn(1, 2, 8, 16, 16), randn(2, 8, 4, 3, 3) / 6, 1),
        lambda: (randn(1, 1, 4, 8, 8), randn(2, 4, 1, 3, 3) / 3, 2),
        {"free": {"x": "batch _ height width"}, "backward": True},
        set="fresh-b",
    ),
]
