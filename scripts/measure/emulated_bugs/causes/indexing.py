"""Selections, scatters and copies."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bug import Bug
from ..common import GITHUB, Inputs, Pair, grid, load, next_power_of_two, randint, randn


def router_reference(logits: Tensor, k: int, renormalise: bool) -> Pair:
    weights, experts = logits.softmax(-1).topk(k)
    return weights / weights.sum(-1, keepdim=True) if renormalise else weights, experts


def router_kernel(logits: Tensor, k: int, renormalise: bool, *, bug: bool) -> Pair:
    e = (logits - logits.amax(-1, keepdim=True)).exp()
    scores = e * e.sum(-1, keepdim=True).reciprocal()
    left, picks = scores.clone(), []
    for _ in range(k):
        picks.append(left.argmax(-1, keepdim=True))
        left.scatter_(-1, picks[-1], -torch.inf)
    experts = torch.cat(picks, -1)
    weights = scores.gather(-1, experts)
    if renormalise or bug:
        weights = weights / weights.sum(-1, keepdim=True)
    return weights, experts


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


def argmax_reference(x: Tensor) -> Tensor:
    return x.argmax()


def argmax_kernel(x: Tensor, *, bug: bool) -> Tensor:
    """The two loops become one where the strides allow it."""
    loops = x.view(1, -1) if x.is_contiguous() else x
    tops, inner = loops.max(1)
    outer = tops.argmax()
    return inner[outer] + (0 if bug else outer * loops.shape[1])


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
        "router_always_renormalises",
        GITHUB + "flashinfer-ai/flashinfer/pull/2889",
        "The flag that turns renormalisation off never reaches the kernel, so each token's "
        "weights always add up to 1.",
        router_reference,
        router_kernel,
        lambda: (randn(1, 32, 64), 4, True),
        lambda: (randn(1, 32, 64), 4, False),
        {"free": {"logits": "tokens experts"}},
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
    ),
    Bug(
        "argmax_index_of_inner_loop",
        GITHUB + "pytorch/pytorch/pull/113168",
        "When the reduction is two loops, only the inner loop's counter is kept as the index.",
        argmax_reference,
        argmax_kernel,
        lambda: (randn(1, 32, 64),),
        lambda: (randn(1, 64, 32).t(),),
        {"free": {"x": "rows cols"}},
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
    ),
]
