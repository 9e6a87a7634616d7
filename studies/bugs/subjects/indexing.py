"""Gathers, scatters and copies."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bug import Bug
from ..common import GITHUB, Inputs, grid, load, next_power_of_two, randint, randn


def gather_reference(x: Tensor, index: Tensor) -> Tensor:
    return x.gather(1, index[..., None].expand(-1, -1, x.shape[2]))


def gather_kernel(x: Tensor, index: Tensor, *, bug: bool) -> Tensor:
    (batch, length, width), picks = x.shape, index.shape[1]
    thread = torch.arange(batch * picks * width)
    outer = thread // (width * (length if bug else picks))
    row = index.flatten()[thread // width]
    source = (outer * length + row) * width + thread % width
    return load(x.contiguous(), source).view(batch, picks, width)


def totals_reference(x: Tensor, segment: Tensor, segments: int) -> Tensor:
    return x.new_zeros(segments, x.shape[1]).index_add(0, segment, x)[segment]


def totals_kernel(x: Tensor, segment: Tensor, segments: int, *, bug: bool) -> Tensor:
    totals = torch.zeros(segments, x.shape[1])
    loaded_early = totals[segment]
    totals.index_add_(0, segment, x)
    return loaded_early if bug and segments == 1 else totals[segment]


def totals_inputs(segments: int) -> Inputs:
    return randn(1, 128, 32), randint(2, segments, 128), segments


def im2col_reference(x: Tensor, width: int, stride: int, padding: int) -> Tensor:
    return F.pad(x, (padding, padding)).unfold(2, width, stride).transpose(1, 2).flatten(2)


def im2col_kernel(x: Tensor, width: int, stride: int, padding: int, *, bug: bool) -> Tensor:
    """The wide variant needs a thread group for each column, and the plain one for each channel."""
    batch, channels, length = x.shape
    steps, columns = (length + 2 * padding - width) // stride + 1, channels * width
    column = torch.arange(channels if bug and columns > 1024 else columns)
    position = torch.arange(steps)[:, None] * stride + column % width - padding
    values = x[:, column // width, position.clamp(0, length - 1)]
    out = torch.empty(batch, steps, columns, dtype=x.dtype)
    out[..., : len(column)] = values.masked_fill((position < 0) | (position >= length), 0)
    return out


def scatter_reference(out: Tensor, index: Tensor, source: Tensor) -> Tensor:
    return out.scatter_add(0, index, source)


def scatter_kernel(out: Tensor, index: Tensor, source: Tensor, *, bug: bool) -> Tensor:
    rows, width = index.shape
    target = load(index, grid(rows, width, width)) if bug else index
    inside = (target >= 0) & (target < len(out))
    offsets = target * out.shape[1] + torch.arange(width)
    result = out.flatten().clone()
    return result.index_add_(0, offsets[inside], source[inside]).view(out.shape)


def scatter_inputs(index: Tensor) -> Inputs:
    return randn(1, 16, 32), index, randn(3, 128, 32)


def biased_sum_reference(x: Tensor, bias: Tensor, segment: Tensor, segments: int) -> Tensor:
    return x.new_zeros(segments).scatter_add(0, segment, x + bias)


def biased_sum_kernel(
    x: Tensor, bias: Tensor, segment: Tensor, segments: int, *, bug: bool
) -> Tensor:
    n = len(x)
    idle = next_power_of_two(n) - n
    values, targets = F.pad(x, (0, idle)) + bias, F.pad(segment, (0, idle))
    lanes = n + idle if bug and segments == 1 else n
    return torch.zeros(segments).index_add_(0, targets[:lanes], values[:lanes])


def biased_sum_inputs(n: int, segments: int) -> Inputs:
    return randn(1, n), randn(2, 1), randint(3, segments, n), segments


BUGS = [
    Bug(
        "gather_outer_index",
        GITHUB + "chelsea0x3b/dfdx/pull/588",
        "An output position is turned into a batch index by dividing by the input's row length, "
        "not the output's.",
        gather_reference,
        gather_kernel,
        lambda: (randn(1, 8, 64, 32), randint(2, 64, 8, 16)),
        lambda: (randn(1, 2, 5, 3), randint(2, 5, 2, 2)),
        {"free": {"x": "batch _ width", "index": "batch picks"}},
        set="search",
    ),
    Bug(
        "gather_before_scatter",
        GITHUB + "pytorch/pytorch/issues/191571",
        "With one segment the scatter and the gather are fused, and the load comes before the "
        "additions, so it reads zeros.",
        totals_reference,
        totals_kernel,
        lambda: totals_inputs(8),
        lambda: totals_inputs(1),
        {"free": {"x": "rows cols", "segment": "rows"}},
        set="search",
    ),
    Bug(
        "im2col_grid_of_other_variant",
        GITHUB + "ggml-org/ggml/issues/1532",
        "Past 1,024 columns the wide kernel is chosen but launched on the plain kernel's grid, so "
        "most columns are never written.",
        im2col_reference,
        im2col_kernel,
        lambda: (randn(1, 2, 32, 64), 3, 1, 1),
        lambda: (randn(1, 1, 512, 32), 3, 1, 1),
        {"free": {"x": "batch channels length"}},
        set="causes",
    ),
    Bug(
        "scatter_index_taken_as_dense",
        GITHUB + "flagos-ai/FlagGems/issues/6448",
        "The index's strides are ignored, so an expanded index is read as if it were dense.",
        scatter_reference,
        scatter_kernel,
        lambda: scatter_inputs(randint(2, 16, 128, 32)),
        lambda: scatter_inputs(randint(2, 16, 128, 1).expand(128, 32)),
        {"free": {"out": "_ cols", "index": "rows cols", "source": "rows cols"}},
        set="causes",
    ),
    Bug(
        "idle_lanes_add_the_bias",
        GITHUB + "pytorch/pytorch/issues/178871",
        "The atomic add into a single segment has no mask, so each lane between the length and "
        "the next power of two adds the bias once more.",
        biased_sum_reference,
        biased_sum_kernel,
        lambda: biased_sum_inputs(256, 8),
        lambda: biased_sum_inputs(40, 1),
        {"free": {"x": "n", "segment": "n"}, "contract": "sequential-sum"},
        set="causes",
    ),
]
